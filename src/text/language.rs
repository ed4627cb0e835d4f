//! The languages, and what is particular to each.

use rust_stemmers::Algorithm;

macro_rules! languages {
    ($($variant:ident $name:literal $code:literal $reversing:literal,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum Language {
            /// No stems and no stop words.
            #[default]
            Simple,
            $($variant,)*
        }

        impl Language {
            pub const ALL: &[Language] = &[Language::Simple, $(Language::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    Language::Simple => "simple",
                    $(Language::$variant => $name,)*
                }
            }

            pub(super) fn algorithm(self) -> Option<Algorithm> {
                match self {
                    Language::Simple => None,
                    $(Language::$variant => Some(Algorithm::$variant),)*
                }
            }

            /// NLTK's stop words, one to a line, and those among them that are searched for all the same.
            pub fn stop_words(self) -> (&'static str, &'static str) {
                match self {
                    Language::Simple => ("", ""),
                    $(Language::$variant => (include_str!(concat!(env!("OUT_DIR"), "/", $code, ".txt")), $reversing),)*
                }
            }
        }
    };
}

// The last column has the stop words that reverse a meaning.
languages! {
    Arabic "arabic" "ar" "لا لم لن ليس ليست ليسوا غير دون ضد",
    Danish "danish" "da" "ikke ud mod",
    Dutch "dutch" "nl" "niet niets geen zonder uit tegen",
    English "english" "en" "no nor not out off against",
    Finnish "finnish" "fi" "ei en et emme ette eivät",
    French "french" "fr" "ne pas",
    German "german" "de" "nicht nichts ohne kein keine keinem keinen keiner keines gegen",
    Greek "greek" "el" "δε δεν μη μην",
    Hungarian "hungarian" "hu" "ne nem nincs sem semmi nélkül ellen",
    Italian "italian" "it" "non contro",
    Norwegian "norwegian" "no" "ikke ikkje inkje ingen uten ut mot",
    Portuguese "portuguese" "pt" "não nem sem",
    Romanian "romanian" "ro" "nu nici nimic nimeni fără",
    Russian "russian" "ru" "не нет ни без нельзя никогда ничего",
    Spanish "spanish" "es" "no ni sin nada contra",
    Swedish "swedish" "sv" "inte icke ej ingen utan ut mot",
    Tamil "tamil" "ta" "தவிர",
    Turkish "turkish" "tr" "hiç",
}

impl Language {
    pub fn from_name(name: &str) -> Option<Language> {
        Language::ALL.iter().copied().find(|language| language.name().eq_ignore_ascii_case(name))
    }
}
