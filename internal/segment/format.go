package segment

import "github.com/splitfold/splitfold/internal/wire"

// format's body is sections, each aligned to eight bytes, then a directory in
// JSON, then the directory's length in four bytes.
var format = wire.Format{Magic: "SFSG", Version: 1}

// section is an offset into the body and a length. The zero value is empty.
type section [2]int

type directory struct {
	Blocks []blockEntry `json:"blocks"`
}

type blockEntry struct {
	Key
	Times      section                   `json:"times"`
	Units      section                   `json:"units"`
	Fixed      [fixedColumns]columnEntry `json:"fixed"`
	Properties map[string]columnEntry    `json:"properties,omitempty"`
	Texts      [textColumns]section      `json:"texts"`
	Bands      []blockEntry              `json:"bands,omitempty"`
}

type columnEntry struct {
	NumberRows section     `json:"number_rows,omitzero"`
	Floats     section     `json:"floats,omitzero"`
	Ints       packedEntry `json:"ints,omitzero"`
	Base       float64     `json:"base,omitzero"`
	Decimals   int         `json:"decimals,omitzero"`
	Top        int         `json:"top,omitzero"`
	Complete   bool        `json:"complete,omitzero"`
	CodeRows   section     `json:"code_rows,omitzero"`
	Codes      packedEntry `json:"codes,omitzero"`
	DictEnds   section     `json:"dict_ends,omitzero"`
	DictData   section     `json:"dict_data,omitzero"`
	IndexEnds  section     `json:"index_ends,omitzero"`
	IndexData  section     `json:"index_data,omitzero"`
}

type packedEntry struct {
	Width int     `json:"width"`
	Data  section `json:"data"`
}
