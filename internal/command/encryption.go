package command

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/crypt"
	"github.com/daybook/daybook/internal/vfs"
	"github.com/daybook/daybook/keyring"
)

const (
	identityFlag  = "age-identity"
	recipientFlag = "age-recipient"
)

// ageFlags say with which keys the bucket and backups are encrypted.
type ageFlags struct {
	identity   string
	recipients recipientList
	// keys is what they come to, once the command runs. It is nil without an identity.
	keys daybook.Keyring
}

func (f *ageFlags) add(flags *pflag.FlagSet) {
	flags.Var(File(&f.identity), identityFlag, "encrypt and decrypt the bucket and backups with the age keys in this file")
	flags.Var(&f.recipients, recipientFlag, "also encrypt to these public keys or files of them, such as a recovery key, or none (default: those that the journal remembers)")
	MarkSettings(flags, identityFlag, recipientFlag)
}

// load reads the identity file once all settings are in.
func (f *ageFlags) load(cmd *cobra.Command) error {
	flags := cmd.Flags()
	switch {
	case cmd.Annotations[dirAnnotation] == ignoresDir && !flags.Changed(identityFlag):
		return nil
	case f.identity == "" && f.recipients != nil:
		return Usagef("--%s needs --%s FILE, since all that is written is read back", recipientFlag, identityFlag)
	case f.identity == "":
		// A script that has failed to find its key must not start a journal in the clear.
		if _, isSet := os.LookupEnv(variableFor(identityFlag)); isSet {
			return Usagef("%s is empty: give it the path of an identity file, or unset it", variableFor(identityFlag))
		}
		return nil
	}
	further, err := f.recipients.resolve()
	if err != nil {
		return Usagef("invalid --%s: %w", recipientFlag, err)
	}
	keys, err := keyring.Load(f.identity, keyring.Options{Recipients: further})
	if err != nil {
		return Usagef("cannot use the age keys: %w", err)
	}
	f.keys = keys
	return nil
}

// A recipientList is checked only by the keyring, since the message for a flag that fails to parse quotes its text.
type recipientList []string

func (*recipientList) Type() string   { return "KEY|FILE,..." }
func (*recipientList) String() string { return "" }

func (l *recipientList) Set(text string) error {
	before := len(*l)
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			*l = append(*l, item)
		}
	}
	if len(*l) == before {
		return errors.New("give a public key (age1…), a file of them, or none")
	}
	return nil
}

// resolve returns what [keyring.Options] takes, with the keys of any files that the list names.
func (l recipientList) resolve() (keys []string, _ error) {
	for _, item := range l {
		switch lower := strings.ToLower(item); {
		case lower == "none" && len(l) > 1:
			return nil, errors.New("give either recipients or none")
		case lower == "none":
			return []string{}, nil
		case strings.HasPrefix(lower, "age") && !strings.ContainsAny(item, "./"):
			keys = append(keys, item)
		default:
			more, err := keyring.LoadRecipients(item)
			if err != nil {
				return nil, err
			}
			keys = append(keys, more...)
		}
	}
	return keys, nil
}

// Keyring returns the keys of --age-identity, or nil.
func (a *App) Keyring() daybook.Keyring { return a.age.keys }

// ReadOptions reach the journal's bucket, and decrypt, as the settings say.
func (a *App) ReadOptions() daybook.ReadOptions {
	return daybook.ReadOptions{Connect: a.Connector(), Keyring: a.Keyring()}
}

var secretKey = regexp.MustCompile(`(?i)(AGE-SECRET-KEY-)[A-Z0-9-]+`)

// withoutSecrets is for any message that may quote an argument or a file, where a key can land by mistake.
func withoutSecrets(text string) string { return secretKey.ReplaceAllString(text, "${1}…") }

func (a *App) keyAdvice() string {
	if a.age.keys == nil {
		return "Give --" + identityFlag + " FILE, with the journal's secret key or a recovery key. This is not damage."
	}
	return "Check --" + identityFlag + ". To rotate a key, put the new one first in that file, and keep the old one below it until\n" +
		"`" + a.name + " status` says that it is not needed. This is not damage."
}

// warnOfKeyIn is for a folder that gets copied or carried away.
func (a *App) warnOfKeyIn(dir string) {
	if a.age.keys == nil || dir == "" {
		return
	}
	if _, inside := vfs.Inside(dir, a.age.identity); inside {
		a.Logger.Warn("the secret key " + a.age.identity + " is inside " + dir + ", so whoever gets that folder can decrypt: keep it elsewhere")
	}
}

// heldKeys returns the public keys of --age-identity.
func (a *App) heldKeys() []string {
	if a.age.keys == nil {
		return nil
	}
	return a.age.keys.PublicKeys()
}

func describeEncryption(s statusResult) []string {
	e := s.Encryption
	what := "Backups are"
	switch {
	case e.Backup:
		what = "This backup is"
	case s.Bucket != nil:
		what = "The bucket and backups are"
	}
	lines := append([]string{what + " encrypted to:"}, describeRecipients(e.Recipients)...)
	switch {
	case len(e.Recipients) == 0:
		return []string{what + " encrypted, but it is not known to whom."}
	case len(s.held) > 0 && !slices.Contains(e.Recipients, s.held[0]):
		return append(lines, "The first key of --"+identityFlag+" is none of these, so no rotation to it has begun. Keep the old key.")
	case s.Bucket == nil || s.Bucket.Detached && !s.inBucket:
	case !e.Rekeying:
		lines = append(lines, "All of the journal in the bucket is, so it needs no other key.")
	case e.ObjectsLeft > 0:
		return append(lines, "Still clear or for other keys: "+Plural(e.ObjectsLeft, "object")+". Keep any old key.")
	default:
		return append(lines, "A writer has yet to make sure that older objects are too. Keep any old key.")
	}
	// A new key that was put below the old one looks just like a rotation that is complete.
	if slices.ContainsFunc(s.held, func(key string) bool { return !slices.Contains(e.Recipients, key) }) {
		lines = append(lines, "Keep the FIRST key of --"+identityFlag+", which is in use. To rotate to a later one, move that to the top.")
	}
	return lines
}

func describeRecipients(keys []string) (lines []string) {
	for _, key := range keys {
		lines = append(lines, "  "+crypt.Short(key))
	}
	return lines
}
