//! Functions on numbers. They are the C library's, as jq's are, so that the last digit is the same.

use std::ffi::c_int;

use super::Context;
use super::native::Native::{General, Math0, Math2, Of0, Rounds};
use super::native::{Table, number};
use crate::stop::Result;
use crate::value::Value;

/// Those that Rust lacks, or computes in its own way.
mod c {
    use std::ffi::c_int;

    // SAFETY: these are the functions' signatures, and each is defined for all values of its arguments.
    unsafe extern "C" {
        pub safe fn acosh(x: f64) -> f64;
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn atanh(x: f64) -> f64;
        pub safe fn erf(x: f64) -> f64;
        pub safe fn erfc(x: f64) -> f64;
        #[cfg_attr(target_vendor = "apple", link_name = "__exp10")]
        pub safe fn exp10(x: f64) -> f64;
        pub safe fn fdim(x: f64, y: f64) -> f64;
        pub safe fn frexp(x: f64, exponent: &mut c_int) -> f64;
        pub safe fn j0(x: f64) -> f64;
        pub safe fn j1(x: f64) -> f64;
        pub safe fn jn(order: c_int, x: f64) -> f64;
        pub safe fn ldexp(x: f64, exponent: c_int) -> f64;
        pub safe fn lgamma_r(x: f64, sign: &mut c_int) -> f64;
        pub safe fn logb(x: f64) -> f64;
        pub safe fn modf(x: f64, whole: &mut f64) -> f64;
        pub safe fn nextafter(x: f64, towards: f64) -> f64;
        pub safe fn remainder(x: f64, y: f64) -> f64;
        pub safe fn scalb(x: f64, exponent: f64) -> f64;
        pub safe fn tgamma(x: f64) -> f64;
        pub safe fn y0(x: f64) -> f64;
        pub safe fn y1(x: f64) -> f64;
        pub safe fn yn(order: c_int, x: f64) -> f64;
    }
}

pub(super) const TABLE: Table = &[
    ("infinite", Of0(|_| Ok(f64::INFINITY.into()))),
    ("nan", Of0(|_| Ok(f64::NAN.into()))),
    ("isinfinite", General(0, |value, _, context| is(&value, context, f64::is_infinite))),
    ("isfinite", General(0, |value, _, context| is(&value, context, |x| !x.is_infinite()))),
    ("isnan", General(0, |value, _, context| is(&value, context, f64::is_nan))),
    ("isnormal", General(0, |value, _, context| is(&value, context, f64::is_normal))),
    ("floor", Rounds(f64::floor)),
    ("ceil", Rounds(f64::ceil)),
    ("round", Rounds(f64::round)),
    ("trunc", Rounds(f64::trunc)),
    ("rint", Rounds(f64::round_ties_even)),
    ("nearbyint", Rounds(f64::round_ties_even)),
    ("fabs", Math0(f64::abs)),
    ("sqrt", Math0(f64::sqrt)),
    ("cbrt", Math0(f64::cbrt)),
    ("exp", Math0(f64::exp)),
    ("exp2", Math0(f64::exp2)),
    ("exp10", Math0(|x| c::exp10(x))),
    ("expm1", Math0(f64::exp_m1)),
    ("log", Math0(f64::ln)),
    ("log2", Math0(f64::log2)),
    ("log10", Math0(f64::log10)),
    ("log1p", Math0(f64::ln_1p)),
    ("logb", Math0(|x| c::logb(x))),
    ("significand", Math0(|x| 2.0 * c::frexp(x, &mut 0))),
    ("sin", Math0(f64::sin)),
    ("cos", Math0(f64::cos)),
    ("tan", Math0(f64::tan)),
    ("asin", Math0(f64::asin)),
    ("acos", Math0(f64::acos)),
    ("atan", Math0(f64::atan)),
    ("sinh", Math0(f64::sinh)),
    ("cosh", Math0(f64::cosh)),
    ("tanh", Math0(f64::tanh)),
    ("asinh", Math0(|x| c::asinh(x))),
    ("acosh", Math0(|x| c::acosh(x))),
    ("atanh", Math0(|x| c::atanh(x))),
    ("erf", Math0(|x| c::erf(x))),
    ("erfc", Math0(|x| c::erfc(x))),
    ("gamma", Math0(|x| c::lgamma_r(x, &mut 0))),
    ("lgamma", Math0(|x| c::lgamma_r(x, &mut 0))),
    ("tgamma", Math0(|x| c::tgamma(x))),
    ("j0", Math0(|x| c::j0(x))),
    ("j1", Math0(|x| c::j1(x))),
    ("y0", Math0(|x| c::y0(x))),
    ("y1", Math0(|x| c::y1(x))),
    ("frexp", Of0(|value| pair::<c_int>(&value, |x, exponent| c::frexp(x, exponent)))),
    ("modf", Of0(|value| pair::<f64>(&value, |x, whole| c::modf(x, whole)))),
    ("lgamma_r", Of0(|value| pair::<c_int>(&value, |x, sign| c::lgamma_r(x, sign)))),
    ("pow", Math2(f64::powf)),
    ("atan2", Math2(f64::atan2)),
    ("hypot", Math2(f64::hypot)),
    ("copysign", Math2(f64::copysign)),
    ("fmin", Math2(|x, y| if x < y || y.is_nan() { x } else { y })),
    ("fmax", Math2(|x, y| if x > y || y.is_nan() { x } else { y })),
    ("fdim", Math2(|x, y| c::fdim(x, y))),
    ("fmod", Math2(|x, y| x % y)),
    ("drem", Math2(|x, y| c::remainder(x, y))),
    ("remainder", Math2(|x, y| c::remainder(x, y))),
    ("ldexp", Math2(|x, exponent| c::ldexp(x, exponent as c_int))),
    ("scalbln", Math2(|x, exponent| c::ldexp(x, exponent as c_int))),
    ("scalb", Math2(|x, exponent| c::scalb(x, exponent))),
    ("nextafter", Math2(|x, towards| c::nextafter(x, towards))),
    ("nexttoward", Math2(|x, towards| c::nextafter(x, towards))),
    ("jn", Math2(|order, x| c::jn(order as c_int, x))),
    ("yn", Math2(|order, x| c::yn(order as c_int, x))),
    ("fma", General(3, |_, [x, y, z], _| Ok(number(x)?.mul_add(number(y)?, number(z)?).into()))),
];

fn is<'a>(value: &Value<'a>, context: &Context<'a>, test: fn(f64) -> bool) -> Result<'a> {
    Ok(context.cells().as_float(value).is_some_and(test).into())
}

/// For a function that gives a second result through a reference.
fn pair<'a, T: Default + Into<f64>>(value: &Value<'a>, function: fn(f64, &mut T) -> f64) -> Result<'a> {
    let mut second = T::default();
    let first = function(number(value)?, &mut second);
    Ok(Value::array([first.into(), second.into().into()]))
}
