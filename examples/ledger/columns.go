package main

import "github.com/daybook/daybook/parquet"

// eventTable gives each field of an event's JSON a column.
var eventTable = parquet.Table{Columns: []parquet.Column{
	parquet.Text("type"), parquet.Text("from"), parquet.Text("to"),
	parquet.Int("cents"), parquet.Int("hold"), parquet.Time("expires"),
}}
