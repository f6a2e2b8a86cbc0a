package serve

import (
	"cmp"
	"crypto/tls"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/command"
	"github.com/daybook/daybook/kafka"
)

// passwordVariable has no flag, since any user of a machine can read a command line.
const passwordVariable = "DAYBOOK_KAFKA_PASSWORD"

// maxKafkaFile is far above any password.
const maxKafkaFile = 16 << 20

// kafkaFlags say where serve publishes its events.
type kafkaFlags struct {
	brokers, topic                string
	useTLS                        bool
	caFile                        string
	mechanism, user, passwordFile string
}

func addKafkaFlags(flags *pflag.FlagSet) *kafkaFlags {
	k := new(kafkaFlags)
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.StringVar(&k.brokers, "kafka", "", "publish every event to these `BROKERS`, as HOST:PORT with commas between")
	own.StringVar(&k.topic, "kafka-topic", "daybook.events", "the `TOPIC` to publish to; a new one gets all history")
	own.BoolVar(&k.useTLS, "kafka-tls", false, "reach the brokers over TLS")
	own.Var(command.File(&k.caFile), "kafka-ca", "reach the brokers over TLS, and trust only the certificates in this PEM file")
	own.Var(command.Choice(&k.mechanism, "plain", "scram-sha-256", "scram-sha-512"), "kafka-sasl", "log in by plain, scram-sha-256 or scram-sha-512")
	own.StringVar(&k.user, "kafka-user", "", "log in as this `USER`")
	own.Var(command.File(&k.passwordFile), "kafka-password-file", "read the password from this file (default: from "+passwordVariable+")")
	own.VisitAll(func(f *pflag.Flag) { command.MarkSettings(own, f.Name) })
	flags.AddFlagSet(own)
	return k
}

// options returns nil if nothing is to be published.
func (k *kafkaFlags) options(flags *pflag.FlagSet) (*kafka.Options, error) {
	if k.brokers == "" {
		// Variables and the settings file may be shared with servers that do publish.
		var err error
		flags.Visit(func(f *pflag.Flag) {
			if strings.HasPrefix(f.Name, "kafka-") {
				err = cmp.Or(err, command.Usagef("--%s has no effect without --kafka BROKERS", f.Name))
			}
		})
		return nil, err
	}
	opts := &kafka.Options{
		Brokers: strings.FieldsFunc(k.brokers, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
		Topic:   k.topic,
		SASL:    kafka.SASL{Mechanism: k.mechanism, User: k.user},
	}
	var err error
	if opts.TLS, err = k.tls(); err != nil {
		return nil, err
	}
	if opts.SASL.Password, err = k.password(); err != nil {
		return nil, err
	}
	if err := opts.Validate(); err != nil {
		return nil, command.Usagef("%w", err)
	}
	return opts, nil
}

func (k *kafkaFlags) tls() (*tls.Config, error) {
	if k.caFile == "" && !k.useTLS {
		return nil, nil
	}
	config := new(tls.Config)
	if k.caFile != "" {
		var err error
		if config.RootCAs, err = command.ReadAuthority("kafka-ca", k.caFile); err != nil {
			return nil, err
		}
	}
	return config, nil
}

func (k *kafkaFlags) password() (string, error) {
	if k.mechanism == "" {
		if k.user != "" || k.passwordFile != "" {
			return "", command.Usagef("a login to Kafka needs --kafka-sasl plain, scram-sha-256 or scram-sha-512")
		}
		return "", nil
	}
	password := os.Getenv(passwordVariable)
	if k.passwordFile != "" {
		text, err := command.ReadFile(k.passwordFile, maxKafkaFile)
		if err != nil {
			return "", command.Usagef("cannot read --kafka-password-file: %w", err)
		}
		password = strings.TrimRight(string(text), "\r\n")
	}
	if k.user == "" || password == "" {
		return "", command.Usagef("--kafka-sasl needs --kafka-user, and a password in %s or --kafka-password-file", passwordVariable)
	}
	return password, nil
}
