//! What the fuzz targets share.

pub mod campaign;
pub mod files;
