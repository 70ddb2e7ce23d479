// Package manual reads the README and the pages under docs, for the tests that check them.
package manual

import (
	"io/fs"
	"os"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	tables "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// Readme is the name of the first page.
const Readme = "README.md"

// Pages holds each page by its path in the repository.
type Pages map[string]Page

// Page is one Markdown file. Its lists are in the order of the text.
type Page struct {
	Text string
	// Anchors are those of its headings, and Spans its code within sentences and tables.
	Links, Anchors, Spans []string
	Blocks                []Block

	columns map[string][]string
}

// Block is some fenced code.
type Block struct {
	Language, Text string
	// Output says that it follows a script, with nothing between.
	Output bool
}

// Column returns the spans in the tables' columns that have a title.
func (p Page) Column(title string) []string { return p.columns[title] }

// Read returns the pages of the repository in a folder.
func Read(root string) (Pages, error) {
	files, pages := os.DirFS(root), Pages{}
	names, _ := fs.Glob(files, "docs/*.md") // The pattern is valid.
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID())).Parser()
	for _, name := range append(names, Readme) {
		source, err := fs.ReadFile(files, name)
		if err != nil {
			return nil, err
		}
		page := Page{Text: string(source), columns: map[string][]string{}}
		page.take(markdown.Parse(text.NewReader(source)), source)
		pages[name] = page
	}
	return pages, nil
}

func (p *Page) take(node ast.Node, source []byte) {
	switch n := node.(type) {
	case *ast.Link:
		p.Links = append(p.Links, string(n.Destination))
	case *ast.Image:
		p.Links = append(p.Links, string(n.Destination))
	case *ast.Heading:
		id, _ := n.AttributeString("id") // Every heading has one.
		p.Anchors = append(p.Anchors, string(id.([]byte)))
	case *ast.CodeSpan:
		span := wordsOf(n, source)
		p.Spans = append(p.Spans, span)
		if cell, ok := n.Parent().(*tables.TableCell); ok {
			title := titleOf(cell, source)
			p.columns[title] = append(p.columns[title], span)
		}
	case *ast.FencedCodeBlock:
		before, follows := n.PreviousSibling().(*ast.FencedCodeBlock)
		p.Blocks = append(p.Blocks, Block{string(n.Language(source)), string(n.Lines().Value(source)), follows && string(before.Language(source)) == "sh"})
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		p.take(child, source)
	}
}

func wordsOf(node ast.Node, source []byte) (words string) {
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		if t, ok := child.(*ast.Text); ok {
			words += strings.ReplaceAll(string(t.Value(source)), "\n", " ")
		}
	}
	return words
}

func titleOf(cell ast.Node, source []byte) string {
	title := cell.Parent().Parent().FirstChild().FirstChild()
	for left := cell.PreviousSibling(); left != nil; left = left.PreviousSibling() {
		title = title.NextSibling()
	}
	return wordsOf(title, source)
}
