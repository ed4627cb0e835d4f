//! What the fuzz targets share. Run one with `cargo +nightly fuzz run search_box -- -dict=fuzz/words.dict`.

use std::sync::LazyLock;

use bm25::excerpt::{Marked, Markup};
use bm25::pattern::{Node, Pattern};
use bm25::query::{Context, Query, QueryError, Vocabulary, compile};
use bm25::text::{Analyzer, Language};

const ANALYZER: Analyzer = Analyzer { language: Language::English, keep_accents: false };

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let mut vocabulary = Vocabulary::standard(ANALYZER);
    vocabulary.add_synonyms(["nyc", "new york", "wi-fi", "数据"]);
    vocabulary
});

/// Compiles a query, and checks that the pattern is one that the engine may be given.
pub fn check_compiled(query: &Query) -> Result<Pattern, QueryError> {
    let field_names = ["title", "body", "notes"].map(String::from);
    let context = Context { analyzer: ANALYZER, vocabulary: &VOCABULARY, field_names: &field_names, searched: 0b011 };
    let pattern = compile(query, &context)?;
    assert!(pattern.units.iter().all(|unit| unit.fields != 0 && unit.fields <= 0b011 && !unit.forms.is_empty()));
    check_node(&pattern.root, &pattern);
    Ok(pattern)
}

/// Checks that marking a text, with empty tags, leaves it as it was, and that a snippet is part of it.
pub fn check_marked(pattern: &Pattern, text: &str) {
    let mut marked = Marked::new(ANALYZER, pattern);
    marked.push(1, text);
    let markup = Markup { start_tag: "", end_tag: "", escape_html: false };
    assert_eq!(marked.whole().render(&markup, usize::MAX).as_deref(), Some(text));
    for max_words in 1..4 {
        assert!(marked.best_passage(max_words).render(&markup, usize::MAX).is_some_and(|part| text.contains(&part)));
    }
}

fn check_node(node: &Node, pattern: &Pattern) {
    match node {
        Node::Unit(unit) => assert!(*unit < pattern.units.len()),
        Node::Phrase { units, .. } => assert!(units.iter().all(|&unit| pattern.units[unit].forms.len() == 1)),
        Node::AtLeast { children, .. } | Node::First(children) => {
            children.iter().for_each(|child| check_node(child, pattern));
        }
        Node::Not(child) => check_node(child, pattern),
        Node::Boost(factor, child) => {
            assert!(factor.is_finite() && factor.is_sign_positive());
            check_node(child, pattern);
        }
    }
}
