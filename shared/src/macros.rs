//! Macros that give the many serialised types the same derives and conversions, so that each type
//! does not have to repeat them.

/// Declares types that are sent as JSON. Each gets serde's traits and, if the calling crate has its
/// `openapi` feature on, an OpenAPI schema. Doc comments become the schema's descriptions.
#[macro_export]
macro_rules! wire {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        $item
    )*};
}

/// Declares an enum whose variants are each written as one string, in JSON, the database, files and
/// flags. The enum gets `ALL`, `as_str`, `Display` and `FromStr`. Variants sort in the order that
/// they are listed.
///
/// The string is matched as a `tt`, because utoipa ignores a `literal` and would put the variant's
/// name in the schema instead.
#[macro_export]
macro_rules! string_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:tt,)+ }) => {
        $crate::wire! {
            $(#[$meta])*
            #[derive(Copy, Eq, PartialOrd, Ord, Hash)]
            pub enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant,)+ }
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::name::one_of(text, &[$($word),+]).map(|index| Self::ALL[index])
            }
        }
    };
}

/// Serialises a type as a JSON string, through its `FromStr` and `Display`. The description and the
/// example go into its OpenAPI schema.
#[macro_export]
macro_rules! string_form {
    ($name:ident, $description:literal, $example:literal) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some($description))
                    .examples([$example])
                    .into()
            }
        }

        #[cfg(feature = "openapi")]
        impl utoipa::ToSchema for $name {}
    };
}
