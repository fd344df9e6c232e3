//! Has the README and the manual compiled and run as doctests.

macro_rules! pages {
    ($($page:ident)*) => {$(
        #[doc = include_str!(concat!("../../docs/", stringify!($page), ".md"))]
        mod $page {}
    )*};
}

#[doc = include_str!("../../README.md")]
mod readme {}

pages!(architecture broker chaos cli configuration console delays failures guarantees listening operations performance rpc rules sending simulation spring testing topology);
