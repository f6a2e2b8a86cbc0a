package kafka

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/daybook/daybook"
)

// Options are the settings of a [Publisher]. Only Brokers is required.
type Options struct {
	// Brokers lists some of the cluster's brokers, each as host:port.
	Brokers []string
	// Topic is "daybook.events" unless set. If it is missing, it is created with the
	// broker's default partitions and replicas.
	Topic string
	// Cursor names the publisher's cursor: "kafka" unless set. No two publishers may
	// share one.
	Cursor string

	// Key and Value append a record's key and value to dst, and must give the same
	// bytes each time. Events of one key stay in order. Unless they are set, there is no
	// key, so all events go to one partition, and the value is the event's data. An
	// error stops the publisher.
	Key, Value func(dst []byte, event daybook.Event) ([]byte, error)

	// TLS, if set, secures every connection.
	TLS  *tls.Config
	SASL SASL

	// Logger gets outages and their ends: [slog.Default] unless set.
	Logger *slog.Logger
	// Observer's Task is told of tries at Kafka, of each failure and of its end, as [Task].
	Observer daybook.Observer
}

// SASL is how a publisher logs in. With the zero value it does not.
type SASL struct {
	// Mechanism is "plain", "scram-sha-256" or "scram-sha-512", in any case. Plain
	// sends the password as it is, so use it with TLS.
	Mechanism      string
	User, Password string
}

var topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// Validate returns what [New] would find wrong with the brokers, the topic or the
// login, for a program that checks its settings before it opens a journal.
func (o Options) Validate() error {
	_, err := o.withDefaults().clientOptions()
	return err
}

func (o Options) withDefaults() Options {
	o.Topic, o.Cursor = cmp.Or(o.Topic, "daybook.events"), cmp.Or(o.Cursor, "kafka")
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Key == nil {
		o.Key = func(dst []byte, _ daybook.Event) ([]byte, error) { return dst, nil }
	}
	if o.Value == nil {
		o.Value = func(dst []byte, event daybook.Event) ([]byte, error) { return append(dst, event.Data...), nil }
	}
	o.Key, o.Value = guard(o.Key), guard(o.Value)
	return o
}

type encoder = func(dst []byte, event daybook.Event) ([]byte, error)

// guard turns a panic into an error. It would otherwise end the whole program, and again at each
// start, since the event is in the log for good.
func guard(encode encoder) encoder {
	return func(dst []byte, event daybook.Event) (_ []byte, err error) {
		defer func() {
			if v := recover(); v != nil {
				err = fmt.Errorf("the function for its key or value panicked: %v", v)
			}
		}()
		return encode(dst, event)
	}
}

func (o Options) clientOptions() ([]kgo.Opt, error) {
	if len(o.Brokers) == 0 {
		return nil, errors.New("no Kafka broker is named: give at least one, as host:port")
	}
	for _, broker := range o.Brokers {
		if !isAddress(broker) {
			return nil, fmt.Errorf("bad Kafka broker %.300q: write host:port", broker)
		}
	}
	if !topicPattern.MatchString(o.Topic) || o.Topic == "." || o.Topic == ".." {
		return nil, fmt.Errorf("bad Kafka topic %.300q: use 1 to 249 letters, digits and . _ -", o.Topic)
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(slices.Clone(o.Brokers)...),
		kgo.ClientID("daybook"),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		// Enough to try each broker. Beyond that the publisher retries, and reports.
		kgo.RequestRetries(len(o.Brokers)),
		// Their last push would hold up shutdown by a second.
		kgo.DisableClientMetrics(),
	}
	if o.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(o.TLS.Clone()))
	}
	if o.SASL != (SASL{}) {
		mechanism, err := o.SASL.mechanism()
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(mechanism))
	}
	return opts, nil
}

// isAddress is stricter than the client, which takes an empty host for localhost.
func isAddress(broker string) bool {
	host, port, err := net.SplitHostPort(broker)
	if err != nil {
		host, port, err = net.SplitHostPort(broker + ":9092")
	}
	number, badPort := strconv.ParseUint(port, 10, 16)
	return err == nil && badPort == nil && number > 0 && host != "" && !strings.ContainsAny(host, "/,@ \t\r\n")
}

func (s SASL) mechanism() (sasl.Mechanism, error) {
	if s.User == "" || s.Password == "" {
		return nil, errors.New("a Kafka login needs both a user and a password")
	}
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("bad SASL mechanism %.40q: use plain, scram-sha-256 or scram-sha-512", s.Mechanism)
}
