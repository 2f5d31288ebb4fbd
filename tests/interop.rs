//! `ndarray` and `nalgebra` matrices give what the same values give as a slice.

use leak_metrics::{Label, Metric, Monitor, Source, Traces, scan};
use nalgebra::DMatrix;
use ndarray::{Array2, ArrayView2, ShapeBuilder, s};

#[test]
fn every_layout_gives_the_same_scan() {
    let value = |row: usize, sample: usize| ((row * row + 31 * sample * (row % 3)) % 101) as i16;
    let labels: Vec<Label> = (0..300).map(|row| row % 3).collect();
    let snr = |source: &dyn Source| scan(source, &labels, Metric::Snr, Monitor::default()).unwrap();
    let values: Vec<i16> = (0..1500).map(|index| value(index / 5, index % 5)).collect();
    let expected = snr(&Traces::new(&values, 5).unwrap());

    let standard = Array2::from_shape_fn((300, 5), |(i, j)| value(i, j));
    let fortran = Array2::from_shape_fn((300, 5).f(), |(i, j)| value(i, j));
    let wide = Array2::from_shape_fn((600, 9), |(i, j)| value(i / 2, j));
    let (by_rows, by_columns) =
        (DMatrix::from_fn(300, 5, value), DMatrix::from_fn(5, 300, |j, i| value(i, j)));
    let columns = Traces::from_columns(&by_columns).unwrap();
    let sources: [&dyn Source; 6] = [
        &standard,
        &fortran,
        &wide.slice(s![..;2, ..5]),
        &by_rows,
        &by_rows.view((0, 0), (300, 5)),
        &columns,
    ];
    sources.into_iter().for_each(|source| assert_eq!(snr(source), expected));

    let traces = Traces::try_from(standard.view()).unwrap();
    assert!(
        std::ptr::eq(traces.row(0).as_ptr(), standard.as_ptr())
            && std::ptr::eq(columns.row(0).as_ptr(), by_columns.as_ptr())
    );
    assert_eq!(ArrayView2::try_from(traces.columns(1..3)).unwrap(), standard.slice(s![.., 1..3]));
    assert!(Traces::try_from(fortran.view()).is_err());
}
