//! What the fuzz targets share. Run one with `cargo +nightly fuzz run search_box -- -dict=fuzz/words.dict`.

use std::sync::LazyLock;

use bm25::excerpt::{Marked, Markup};
use bm25::pattern::{Node, Pattern};
use bm25::query::{Context, Query, QueryError, Vocabulary, compile};
use bm25::text::{Analyzer, Language};

pub const ANALYZER: Analyzer = Analyzer { language: Language::English, keep_accents: false };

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

/// Marks a text without NULs as the second field, and returns which of its bytes are marked. Checks that the highlight
/// is the text with tags and entities, and that a snippet is part of the text.
pub fn check_marked(analyzer: Analyzer, pattern: &Pattern, text: &str) -> Vec<bool> {
    let mut marked = Marked::new(analyzer, pattern);
    marked.push(1, text);
    let bare = Markup { start_tag: "", end_tag: "", escape_html: false };
    for max_words in [1, 2, 3, 30] {
        assert!(marked.best_passage(max_words).render(&bare, usize::MAX).is_some_and(|part| text.contains(&part)));
    }
    let html = marked.whole().render(&Markup { start_tag: "\0", end_tag: "\0", escape_html: true }, usize::MAX);
    let mut tagged = html.expect("there is no limit");
    assert!(!tagged.contains(['<', '>', '"', '\'']));
    for (entity, c) in [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")] {
        tagged = tagged.replace(entity, c);
    }
    assert_eq!(tagged.replace('\0', ""), text);
    tagged.split('\0').enumerate().flat_map(|(nth, part)| std::iter::repeat_n(nth % 2 == 1, part.len())).collect()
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
