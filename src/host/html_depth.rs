//! Measures how deeply HTML nests.
//!
//! Counting tags is not enough, since the parser ignores some end tags and implies others. So this runs the parser
//! itself, with a sink that builds no tree. The only nodes that stay alive are then the parser's open elements.

use std::borrow::Cow;
use std::rc::Rc;

use html5ever::interface::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::{Attribute, ParseOpts, QualName, local_name, ns};

/// The depth is checked after each chunk of this size.
const CHUNK_BYTES: usize = 1024;

pub fn exceeds(html: &str, max_depth: usize) -> bool {
    let live_nodes = Rc::new(());
    let sink = NodeCounter { live_nodes: live_nodes.clone() };
    let mut parser = html5ever::parse_document(sink, ParseOpts::default()).from_utf8();
    html.as_bytes().chunks(CHUNK_BYTES).any(|chunk| {
        parser.process(chunk.into());
        Rc::strong_count(&live_nodes) > max_depth
    })
}

struct NodeCounter {
    /// Each node has a clone of this, so its reference count is the number of nodes.
    live_nodes: Rc<()>,
}

struct Node {
    name: QualName,
    _counted: Rc<()>,
}

impl NodeCounter {
    fn node(&self, name: QualName) -> Rc<Node> {
        Rc::new(Node { name, _counted: self.live_nodes.clone() })
    }

    fn unnamed_node(&self) -> Rc<Node> {
        self.node(QualName::new(None, ns!(), local_name!("")))
    }
}

impl TreeSink for NodeCounter {
    type Handle = Rc<Node>;
    type Output = ();
    type ElemName<'a> = &'a QualName;

    fn create_element(&self, name: QualName, _: Vec<Attribute>, _: ElementFlags) -> Rc<Node> {
        self.node(name)
    }

    fn elem_name<'a>(&'a self, node: &'a Rc<Node>) -> &'a QualName {
        &node.name
    }

    fn same_node(&self, left: &Rc<Node>, right: &Rc<Node>) -> bool {
        Rc::ptr_eq(left, right)
    }

    fn get_document(&self) -> Rc<Node> {
        self.unnamed_node()
    }

    fn get_template_contents(&self, _: &Rc<Node>) -> Rc<Node> {
        self.unnamed_node()
    }

    fn create_comment(&self, _: StrTendril) -> Rc<Node> {
        self.unnamed_node()
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Rc<Node> {
        self.unnamed_node()
    }

    fn finish(self) {}
    fn parse_error(&self, _: Cow<'static, str>) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
    fn append(&self, _: &Rc<Node>, _: NodeOrText<Rc<Node>>) {}
    fn append_based_on_parent_node(&self, _: &Rc<Node>, _: &Rc<Node>, _: NodeOrText<Rc<Node>>) {}
    fn append_before_sibling(&self, _: &Rc<Node>, _: NodeOrText<Rc<Node>>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn add_attrs_if_missing(&self, _: &Rc<Node>, _: Vec<Attribute>) {}
    fn remove_from_parent(&self, _: &Rc<Node>) {}
    fn reparent_children(&self, _: &Rc<Node>, _: &Rc<Node>) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_that_stay_open_count() {
        for unit in ["<div>", "<div/>", "<span/>", "<div></x>", "<ul><li>", "<div title='</div>'>"] {
            assert!(exceeds(&unit.repeat(200), 100), "{unit}");
        }
    }

    #[test]
    fn elements_that_the_parser_closes_do_not_count() {
        for unit in ["<div></div>", "<br>", "<p>text", "<li>é", "<svg><path/></svg>", "<!-- <div> -->"] {
            assert!(!exceeds(&unit.repeat(200), 100), "{unit}");
        }
    }
}
