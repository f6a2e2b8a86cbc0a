package command

import "github.com/daybook/daybook"

// Connector reaches the bucket that a journal remembers, as the settings say. The
// command's logger hears when the bucket keeps it waiting.
func (a *App) Connector() daybook.Connector {
	opts := a.s3
	opts.Logger = a.Logger
	return opts.Connect
}
