use proptest::prelude::*;

use super::*;
use crate::pattern::{Form, Node, Pattern};
use crate::text::{Analyzer, Language};

fn compiled(query: &Query) -> Result<Pattern, QueryError> {
    let analyzer = Analyzer { language: Language::English, keep_accents: false };
    let mut vocabulary = Vocabulary::standard(analyzer);
    vocabulary.add_synonyms(["nyc", "New York"]);
    vocabulary.add_synonyms(["cars", "auto"]);
    let field_names = ["title", "body", "notes"].map(String::from);
    compile(query, &Context { analyzer, vocabulary: &vocabulary, field_names: &field_names, searched: 0b011 })
}

fn shown(expr: Expr) -> String {
    fn show(node: &Node, pattern: &Pattern) -> String {
        let list = |nodes: &[Node]| nodes.iter().map(|node| show(node, pattern)).collect::<Vec<_>>().join(" ");
        let unit = |&number: &usize| {
            let unit = &pattern.units[number];
            let forms = unit.forms.iter().map(|form| match form {
                Form::Term(term) => term.clone(),
                Form::Written { word, typos, prefix } => format!("{word}{}~{typos}", if *prefix { "*" } else { "" }),
                Form::Sequence(terms) => terms.join("_"),
            });
            ["", "title:", "body:", ""][unit.fields as usize].to_owned() + &forms.collect::<Vec<_>>().join("|")
        };
        match node {
            Node::Unit(number) => unit(number),
            Node::Phrase { units, slop } => {
                format!("'{}'~{slop}", units.iter().map(unit).collect::<Vec<_>>().join(" "))
            }
            Node::AtLeast { count, children } => format!("{count}({})", list(children)),
            Node::First(children) => format!("first({})", list(children)),
            Node::Not(child) => format!("-{}", show(child, pattern)),
            Node::Boost(factor, child) => format!("{}^{factor}", show(child, pattern)),
        }
    }
    let pattern = compiled(&Query::new(expr).unwrap()).unwrap();
    show(&pattern.root, &pattern)
}

fn any(text: &str) -> Expr {
    Expr::Any { text: text.into(), min_match: 1, typos: 0 }
}

fn all(text: &str) -> Expr {
    Expr::All { text: text.into(), typos: 0 }
}

fn parse(text: &str) -> Expr {
    Expr::Parse { text: text.into(), match_all: false, typos: 0 }
}

fn phrase(text: &str) -> Expr {
    Expr::Phrase { text: text.into(), slop: 0 }
}

#[test]
fn words_compile() {
    for (expr, expected) in [
        (any("the running dogs"), "1(run dog)"),
        (any("The Who"), "1(the who)"),
        (any("it is not out"), "1(not out)"),
        (any("?!"), "1()"),
        (all(""), "1()"),
        (Expr::Any { text: "dog fox dogs".into(), min_match: 2, typos: 0 }, "2(1(dog dog) fox)"),
        (Expr::All { text: "ox fox foxtrot mp3".into(), typos: 2 }, "4(ox fox|fox~1 foxtrot|foxtrot~2 mp3)"),
        (Expr::Prefix { text: "a fox the".into(), typos: 0 }, "2(fox the|the*~0)"),
        (all("wi-fi"), "2(first(wi wifi^0.5) first(fi wifi^0.5))"),
        (all("t-shirt"), "first(shirt tshirt)"),
        (any("to-do list"), "1(first(to todo^0.5) first(do todo^0.5) list)"),
        (phrase("the wi-fi"), "first('the wi fi'~0 'the wifi'~0)"),
        (all("数据库"), "5(数 据 库 数据 据库)"),
        (phrase("数据库"), "'数 据 库'~0"),
        (any("car nyc"), "1(car|auto nyc|new_york)"),
        (all("new york"), "2(first(new new_york|nyc^0.5) first(york new_york|nyc^0.5))"),
    ] {
        assert_eq!(shown(expr), expected);
    }
}

#[test]
fn the_search_box_parses() {
    for (text, expected) in [
        ("+fox dog -cat", "3(fox 0(dog) -cat)"),
        ("dog NOT cat", "2(dog -cat)"),
        ("-cat", "-cat"),
        ("the -cat", "2(the -cat)"),
        ("+fox the", "fox"),
        ("ant bee AND cat OR dog", "1(ant 2(bee cat) dog)"),
        ("(ant OR bee)^2 AND NOT cat", "2(1(ant bee)^2 -cat)"),
        ("\"red fox\"~2^3 “big dog”", "1('red fox'~2^3 'big dog'~0)"),
        ("pre* typo~ misspelt~1", "1(pre|pre*~0 typo|typo~1 misspelt|misspelt~1)"),
        ("Title:it -body:(ant bee) title:\"red fox\"", "2(1(title:it 'title:red title:fox'~0) -1(body:ant body:bee))"),
        ("notes:fox", "1()"),
        ("x:fox title: dog", "1(x fox titl dog)"),
        ("\"red (fox", "1(red fox)"),
        ("fox) :-) () ^2 AND", "1(fox 2)"),
        ("OR fox NOT", "1(fox not)"),
        ("--verbose C++ fox^x", "1(verbos c++ fox x)"),
        ("-foo.bar", "-2(foo bar)"),
    ] {
        assert_eq!(shown(parse(text)), expected, "{text}");
    }
    let strict = Expr::Parse { text: "ant bee OR cat -dog".into(), match_all: true, typos: 1 };
    assert_eq!(shown(strict), "3(ant|ant~1 1(bee|bee~1 cat|cat~1) -dog)");
}

#[test]
fn one_meaning_has_one_pattern() {
    let pattern = |expr| compiled(&Query::new(expr).unwrap()).unwrap();
    for (left, right) in [
        (any("the red fox"), Expr::Or(vec![any("the"), Expr::Or(vec![any("red"), all("fox")])])),
        (all("the red fox"), Expr::And(vec![any("the"), all("red fox")])),
        (all("the red fox"), parse("the AND red AND fox")),
        (any("in new york"), parse("in new york")),
        (any("fox"), Expr::Boost { factor: 1.0, query: Box::new(phrase("fox")) }),
    ] {
        assert_eq!(pattern(left), pattern(right));
    }
}

#[test]
fn a_phrase_with_many_hyphens_keeps_two_spellings() {
    assert_eq!(shown(phrase(&"a-b ".repeat(6))).matches('~').count(), 64);
    assert_eq!(shown(phrase(&"a-b ".repeat(7))), "first('a b a b a b a b a b a b a b'~0 'ab ab ab ab ab ab ab'~0)");
}

#[test]
fn limits_are_exact() {
    let nested = |depth| (1..depth).try_fold(Query::plain("fox"), |query, _| query.wrap(Expr::Not));
    let deepest = (1..MAX_DEPTH).fold(any("fox"), |expr, _| Expr::Boost { factor: 1.0, query: Box::new(expr) });
    assert!(Query::new(deepest).unwrap().to_string().parse::<Query>().is_ok());
    assert_eq!(nested(MAX_DEPTH + 1), Err(QueryError::TooDeep));
    assert_eq!("[".repeat(100_000).parse::<Query>(), Err(QueryError::TooDeep));
    assert!((0..1000).try_fold(Query::plain("a"), |query, _| Query::or([query, Query::plain("b")])).is_ok());

    let bracketed = |depth| compiled(&Query::new(parse(&("-(a ".repeat(depth) + &")".repeat(depth)))).unwrap());
    assert!(bracketed(MAX_DEPTH).is_ok());
    assert_eq!(bracketed(MAX_DEPTH + 1), Err(QueryError::TooDeep));

    assert!(compiled(&Query::plain(&"x ".repeat(MAX_PARTS))).is_ok());
    assert_eq!(compiled(&Query::plain(&"x ".repeat(MAX_PARTS + 1))), Err(QueryError::TooLarge));
    assert_eq!(compiled(&Query::plain(&"x".repeat(MAX_BYTES + 1))), Err(QueryError::TooLarge));
}

fn any_expr() -> impl Strategy<Value = Expr> {
    let leaf = ("\\PC{0,8}", 0..3).prop_flat_map(|(text, n)| {
        prop::sample::select(vec![
            Expr::Any { text: text.clone(), min_match: n + 1, typos: n },
            Expr::All { text: text.clone(), typos: n },
            Expr::Phrase { text: text.clone(), slop: n },
            Expr::Prefix { text: text.clone(), typos: n },
            Expr::Parse { text, match_all: n > 0, typos: n },
        ])
    });
    leaf.prop_recursive(4, 20, 3, |part| {
        prop_oneof![
            prop::collection::vec(part.clone(), 1..4).prop_map(Expr::And),
            prop::collection::vec(part.clone(), 1..4).prop_map(Expr::Or),
            part.clone().prop_map(|query| Expr::Not(Box::new(query))),
            (0.0..100.0, part.clone()).prop_map(|(factor, query)| Expr::Boost { factor, query: Box::new(query) }),
            ("\\PC{0,4}", part).prop_map(|(name, query)| Expr::Field { name, query: Box::new(query) }),
        ]
    })
}

proptest! {
    #[test]
    fn both_forms_round_trip(expr in any_expr(), index in "\\PC{0,5}") {
        let query = Query::new(expr).unwrap().using(index).unwrap().with_statistics("{\"rows\": 1}".into());
        prop_assert_eq!(query.to_string().parse(), Ok(query.clone()));
        prop_assert_eq!(Query::from_bytes(&query.to_bytes()), Ok(query));
    }

    #[test]
    fn the_search_box_refuses_nothing(text in "(fox|the|title:|AND|OR|NOT|[ ()\"+*~^2-]| ){0,20}") {
        prop_assert!(compiled(&Query::new(parse(&text)).unwrap()).is_ok());
    }
}
