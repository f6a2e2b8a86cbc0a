// Package parquetfile writes flat Parquet files in bounded memory, and adds row groups to a file
// that it wrote before.
//
// It uses parquet-go's metadata types and encodings, and not its Writer: docs/adr/13-parquet.md says why.
package parquetfile

import (
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A Kind is the type of a column's values.
type Kind uint8

// Text and JSON values are bytes. The others are held as an int64: a Uint or a Float by its
// bits, a Bool as 0 or 1, a Decimal in units of its last place, and a Time in Unix nanoseconds.
const (
	Text Kind = iota + 1
	JSON
	Int
	Uint
	Float
	Bool
	Decimal
	Time
)

var kindNames = [...]string{"none", "Text", "JSON", "Int", "Uint", "Float", "Bool", "Decimal", "Time"}

func (k Kind) String() string { return kindNames[k] }

// Precision is the number of digits in a Decimal: as many as always fit in 64 bits.
const Precision = 18

// A Column is one column of a file.
type Column struct {
	Name string
	Kind Kind
	// Scale is how many of a Decimal's digits follow the point.
	Scale int
	// Required says that every row has a value.
	Required bool
}

func (c Column) physicalType() format.Type {
	switch c.Kind {
	case Text, JSON:
		return format.ByteArray
	case Float:
		return format.Double
	case Bool:
		return format.Boolean
	}
	return format.Int64
}

// element gives the converted type as well as the logical one, for older readers.
func (c Column) element() format.SchemaElement {
	e := format.SchemaElement{Name: c.Name, Type: thrift.New(c.physicalType()), RepetitionType: thrift.New(format.Optional)}
	if c.Required {
		e.RepetitionType = thrift.New(format.Required)
	}
	switch c.Kind {
	case Text:
		e.LogicalType.Value, e.ConvertedType = &format.StringType{}, thrift.New(deprecated.UTF8)
	case JSON:
		e.LogicalType.Value, e.ConvertedType = &format.JsonType{}, thrift.New(deprecated.Json)
	case Uint:
		e.LogicalType.Value, e.ConvertedType = &format.IntType{BitWidth: 64}, thrift.New(deprecated.Uint64)
	case Decimal:
		e.LogicalType.Value, e.ConvertedType = &format.DecimalType{Scale: int32(c.Scale), Precision: Precision}, thrift.New(deprecated.Decimal)
		e.Scale, e.Precision = thrift.New(int32(c.Scale)), thrift.New[int32](Precision)
	case Time:
		e.LogicalType.Value = &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: &format.NanoSeconds{}}}
	}
	return e
}
