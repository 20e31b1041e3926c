//! Declaring copies of the model's types that stay as they are when the model changes.
//!
//! The `capture` crate keeps such copies as its stored format, and the `sdk` crate as its public types.

use crate::{Domain, Layer, MarkerAction, Payload, Span};

/// Makes a value from its counterpart in the model, or the other way round.
pub trait Convert<Source> {
    fn convert(source: &Source) -> Self;
}

macro_rules! convert_by_cloning {
    ($($type:ty),*) => {$(
        impl Convert<$type> for $type {
            #[inline]
            fn convert(source: &$type) -> Self {
                source.clone()
            }
        }
    )*};
}
convert_by_cloning!(bool, u8, u32, u64, i64, f64, String, [u32; 2], [u32; 3], [u64; 3]);
convert_by_cloning!(Domain, Layer, MarkerAction, Payload, Span);

impl<Source, Target: Convert<Source>> Convert<Option<Source>> for Option<Target> {
    #[inline]
    fn convert(source: &Option<Source>) -> Self {
        source.as_ref().map(Target::convert)
    }
}

impl<Source, Target: Convert<Source>> Convert<Vec<Source>> for Vec<Target> {
    #[inline]
    fn convert(source: &Vec<Source>) -> Self {
        source.iter().map(Target::convert).collect()
    }
}

impl<First: Clone, Second: Clone> Convert<(First, Second)> for (First, Second) {
    fn convert(source: &(First, Second)) -> Self {
        source.clone()
    }
}

/// Declares structs that copy fields from the model's structs of the same names.
///
/// With `one_way`, the model may gain fields that the copy lacks. With `both_ways`, a new field in the model
/// is a compile error until the copy deals with it.
#[macro_export]
macro_rules! mirror_structs {
    ($direction:ident; $(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$field_attribute])* $visibility $field: $type,)*
        }
        $crate::mirror_structs!(@$direction $name $($field)*);
    )*};
    (@one_way $name:ident $($field:ident)*) => {
        $crate::mirror_structs!(@convert $crate::$name => $name, $($field)*);
    };
    (@both_ways $name:ident $($field:ident)*) => {
        $crate::mirror_structs!(@one_way $name $($field)*);
        $crate::mirror_structs!(@convert $name => $crate::$name, $($field)*);
    };
    (@convert $source:ty => $target:ty, $($field:ident)*) => {
        impl $crate::Convert<$source> for $target {
            #[inline]
            fn convert(source: &$source) -> Self {
                Self { $($field: $crate::Convert::convert(&source.$field),)* }
            }
        }
    };
}

/// As [`mirror_structs`], for enums. A new variant in the model is a compile error.
///
/// A tuple variant names its one value, as in `Number(number: Payload)`, since the conversion must bind it.
#[macro_export]
macro_rules! mirror_enums {
    ($direction:ident; $(
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {
            $(
                $(#[$variant_attribute:meta])*
                $variant:ident $(($value:ident: $value_type:ty))? $({ $($field:ident: $field_type:ty),* })?,
            )*
        }
    )*) => {$(
        $(#[$attribute])*
        $visibility enum $name {
            $($(#[$variant_attribute])* $variant $(($value_type))? $({ $($field: $field_type),* })?,)*
        }
        $crate::mirror_enums!(@$direction $name, $($variant $(($value))? $({ $($field)* })?,)*);
    )*};
    (@one_way $name:ident, $($variants:tt)*) => {
        $crate::mirror_enums!(@convert $crate::$name => $name, $($variants)*);
    };
    (@both_ways $name:ident, $($variants:tt)*) => {
        $crate::mirror_enums!(@one_way $name, $($variants)*);
        $crate::mirror_enums!(@convert $name => $crate::$name, $($variants)*);
    };
    (@convert $source:ty => $target:ty, $($variant:ident $(($value:ident))? $({ $($field:ident)* })?,)*) => {
        impl $crate::Convert<$source> for $target {
            #[inline]
            fn convert(source: &$source) -> Self {
                type Source = $source;
                match source {
                    $(Source::$variant $(($value))? $({ $($field),* })? => Self::$variant
                        $(($crate::Convert::convert($value)))?
                        $({ $($field: $crate::Convert::convert($field)),* })?,)*
                }
            }
        }
    };
}
