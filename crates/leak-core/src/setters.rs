/// Gives a struct of settings a method for each public field, so that it can grow without
/// breaking its callers. `as Some` is for a field that is an `Option` of the type.
#[doc(hidden)]
#[macro_export]
macro_rules! setters {
    ($($field:ident: $type:ty $(as $wrap:ident)?),* $(,)?) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](#structfield.", stringify!($field), ").")]
        #[must_use]
        pub const fn $field(mut self, $field: $type) -> Self {
            self.$field = $($wrap)?($field);
            self
        }
    )*};
}
