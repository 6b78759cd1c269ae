package job

import (
	"bytes"
	"encoding/json"
)

// object is a JSON object whose values are left undecoded.
type object map[string]json.RawMessage

// fields is a Record without its JSON methods.
type fields Record

// UnmarshalJSON decodes a record, and keeps its unknown fields for MarshalJSON.
func (r *Record) UnmarshalJSON(data []byte) error {
	var f fields
	if err := json.Unmarshal(data, &f); err != nil {
		return err
	}
	known, err := encode(&f)
	if err != nil {
		return err
	}
	f.unknown = subtract(asObject(data), asObject(known))
	*r = Record(f)
	return nil
}

// MarshalJSON encodes a record together with the unknown fields it was decoded with.
func (r Record) MarshalJSON() ([]byte, error) {
	known, err := encode((*fields)(&r))
	if err != nil || len(r.unknown) == 0 {
		return known, err
	}
	return encode(restore(asObject(known), r.unknown))
}

// nested prefixes the key of a known field in a set of unknown fields. Its value holds
// the unknown fields inside that field. No real key starts with NUL.
const nested = "\x00"

// subtract returns the fields of all that known lacks, at any depth.
func subtract(all, known object) object {
	rest := object{}
	for key, value := range all {
		have, ok := known[key]
		if !ok {
			rest[key] = value
		} else if below := subtract(asObject(value), asObject(have)); len(below) > 0 {
			rest[nested+key], _ = encode(below) // parts of valid JSON always encode
		}
	}
	return rest
}

// restore adds unknown fields to known. Those inside a field that has since been removed
// are dropped, so removing the manifest also removes any secrets in its unknown fields.
func restore(known, unknown object) object {
	for key, value := range unknown {
		if len(key) > 0 && key[:1] == nested {
			if parent := asObject(known[key[1:]]); parent != nil {
				known[key[1:]], _ = encode(restore(parent, asObject(value)))
			}
		} else if _, ok := known[key]; !ok {
			known[key] = value
		}
	}
	return known
}

// asObject returns nil for any JSON value but an object.
func asObject(data []byte) object {
	var o object
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) || json.Unmarshal(data, &o) != nil {
		return nil
	}
	return o
}

// encode leaves <, > and & as they are: records are full of shell commands.
func encode[T *fields | *commandsJSON | *healthJSON | *hookFields | object | string](v T) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSpace(buf.Bytes()), err
}
