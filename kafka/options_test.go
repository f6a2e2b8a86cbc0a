package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/tests/must"
)

func TestBadOptionsAreRefused(t *testing.T) {
	r := newRig(t)
	brokers := r.opts.Brokers
	for want, opts := range map[string]Options{
		"no Kafka broker":              {},
		`bad Kafka broker ""`:          {Brokers: []string{brokers[0], ""}},
		`bad Kafka broker ":9092"`:     {Brokers: []string{":9092"}},
		`bad Kafka broker "kafka://a"`: {Brokers: []string{"kafka://a"}},
		`bad Kafka broker "a:1,b:2"`:   {Brokers: []string{"a:1,b:2"}},
		`bad Kafka broker "a:http"`:    {Brokers: []string{"a:http"}},
		`bad Kafka broker "a:70000"`:   {Brokers: []string{"a:70000"}},
		`bad Kafka broker "a:0"`:       {Brokers: []string{"a:0"}},
		`bad Kafka topic "my events"`:  {Brokers: brokers, Topic: "my events"},
		`bad Kafka topic ".."`:         {Brokers: brokers, Topic: ".."},
		`bad Kafka topic "tttt`:        {Brokers: brokers, Topic: strings.Repeat("t", 250)},
		`bad SASL mechanism "gssapi"`:  {Brokers: brokers, SASL: SASL{"gssapi", "u", "secret"}},
		`bad SASL mechanism ""`:        {Brokers: brokers, SASL: SASL{"", "u", "secret"}},
		"both a user and a password":   {Brokers: brokers, SASL: SASL{Mechanism: "plain", User: "u"}},
	} {
		_, err := New(t.Context(), r.reader, opts)
		for _, err := range []error{err, opts.Validate()} {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
	r.wantCursor(-1)
	if _, err := New(t.Context(), r.reader, Options{Brokers: brokers, Cursor: "../kafka"}); !errors.Is(err, daybook.ErrCursorName) {
		t.Errorf("a bad cursor name gave %v", err)
	}
	must.Succeed(r, Options{Brokers: []string{"a", "b.example:9093", "[::1]:9092"}}.Validate())
}

func TestTopicAndCursorCanBeNamed(t *testing.T) {
	r := newRig(t)
	r.opts.Topic, r.opts.Cursor = "audit", "second"
	r.fill(3)
	p := r.start()
	must.Succeed(r, r.journal.Close())
	must.Succeed(r, r.end(p))
	if seq, err := r.reader.Cursor(t.Context(), "second"); seq != 3 || r.cursor() != -1 || r.cluster.TopicInfo("audit") == nil {
		t.Errorf("the cursor is %d, %v", seq, err)
	}
}

// certificates returns the two ends' settings for TLS on loopback.
func certificates() (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	return &tls.Config{Certificates: s.TLS.Certificates}, &tls.Config{RootCAs: roots}
}

func (r *rig) letConsumerIn(config *tls.Config, login SASL) {
	mechanism, err := login.mechanism()
	must.Succeed(r, err)
	r.consumer = []kgo.Opt{kgo.DialTLSConfig(config), kgo.SASL(mechanism)}
}

func TestLogsInOverTLS(t *testing.T) {
	server, client := certificates()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			r := newRig(t, kfake.TLS(server), kfake.EnableSASL(), kfake.Superuser(mechanism, "daybook", "right"))
			r.fill(10)

			r.opts.TLS, r.opts.SASL = client, SASL{mechanism, "daybook", "mistaken"}
			p := r.start()
			r.awaitFailure(p, "cannot reach the Kafka topic")
			r.stop(p)
			r.wantCursor(0)
			r.wantLogged("mistaken", 0)

			r.opts.SASL = SASL{strings.ToLower(mechanism), "daybook", "right"}
			r.letConsumerIn(client, r.opts.SASL)
			r.start()
			r.wantAll()
		})
	}
}

func TestAnUnknownCertificateIsRefused(t *testing.T) {
	server, _ := certificates()
	r := newRig(t, kfake.TLS(server))
	r.opts.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	r.awaitFailure(r.start(), "unknown authority")
}

func TestWritingTheTopicIsTheOnlyRightNeeded(t *testing.T) {
	server, client := certificates()
	may := func(op kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: topic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: op, Allow: true}
	}
	r := newRig(t, kfake.TLS(server), kfake.EnableSASL(), kfake.EnableACLs(), kfake.SeedTopics(4, topic),
		kfake.User("PLAIN", "reader", "r", may(kmsg.ACLOperationRead)), kfake.User("PLAIN", "writer", "w", may(kmsg.ACLOperationWrite)))
	r.fill(10)
	r.opts.TLS, r.opts.SASL = client, SASL{"plain", "reader", "r"}
	r.letConsumerIn(client, r.opts.SASL)
	p := r.start()
	r.awaitFailure(p, "TOPIC_AUTHORIZATION_FAILED")
	r.stop(p)
	r.wantCursor(0)

	r.opts.SASL = SASL{"plain", "writer", "w"}
	r.start()
	r.wantAll()
}
