// Package respell writes a changed JSON value in its original's spelling. A policy sees JSON
// with sorted keys and rounded numbers, and what receives it may go by the order or the digits.
package respell

import (
	"bytes"
	"iter"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/libacs/libacs/wire/value"
)

// Like returns now as JSON text. Whatever it shares with was, which original parses to, is spelt as it is there.
func Like(original []byte, was, now value.Value) []byte {
	if now == was && len(original) > 0 {
		return original
	}
	return appendLike(nil, original, was, now)
}

func appendLike(dst, original []byte, was, now value.Value) []byte {
	switch kind := now.Kind(); {
	case len(original) == 0 || kind != was.Kind():
	case now == was:
		return append(dst, original...)
	case kind == value.KindObject:
		return appendObject(dst, original, was, now)
	case kind == value.KindArray:
		return appendArray(dst, original, was, now)
	}
	return append(dst, now.JSON()...)
}

func appendObject(dst, original []byte, was, now value.Value) []byte {
	before, after := maps.Collect(was.Members()), maps.Collect(now.Members())
	dst = append(dst, '{')
	add := func(name string, text []byte) {
		if member, isKept := after[name]; isKept {
			dst = append(appendLike(append(value.AppendString(dst, name), ':'), text, before[name], member), ',')
			delete(after, name)
		}
	}
	for name, text := range children(original) {
		add(name, text)
	}
	for name := range now.Members() {
		add(name, nil)
	}
	return append(bytes.TrimSuffix(dst, []byte{','}), '}')
}

// appendArray finds an element that has moved by its value, and one that has changed by its place.
func appendArray(dst, original []byte, was, now value.Value) []byte {
	var texts [][]byte
	for _, text := range children(original) {
		texts = append(texts, text)
	}
	var before []value.Value
	places := map[value.Value]int{}
	for index, element := range was.Elements() {
		before, places[element] = append(before, element), index
	}
	dst = append(dst, '[')
	for index, element := range now.Elements() {
		if moved, isKept := places[element]; isKept && (index >= len(before) || before[index] != element) {
			index = moved
		}
		if index < len(texts) {
			dst = append(appendLike(dst, texts[index], before[index], element), ',')
		} else {
			dst = append(append(dst, element.JSON()...), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte{','}), ']')
}

// Member returns the text of an object's member, or nil.
func Member(object []byte, name string) []byte {
	for found, text := range children(object) {
		if found == name {
			return text
		}
	}
	return nil
}

// Element returns the text of an array's element, or nil.
func Element(array []byte, index int) []byte {
	for _, text := range children(array) {
		if index--; index < 0 {
			return text
		}
	}
	return nil
}

// children yields the texts in an object, with their names, or in an array.
func children(text []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(text)))
		opening, err := decoder.ReadToken()
		isObject := opening.Kind() == '{'
		for err == nil && decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
			var name string
			if isObject {
				token, _ := decoder.ReadToken()
				name = token.String()
			}
			var child jsontext.Value
			if child, err = decoder.ReadValue(); err == nil {
				end := int(decoder.InputOffset())
				if !yield(name, text[end-len(child):end:end]) {
					return
				}
			}
		}
	}
}
