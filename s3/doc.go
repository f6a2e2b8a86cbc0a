// Package s3 keeps a copy of a journal in Amazon S3, or in any server that speaks its
// protocol.
//
//	at, err := s3.Locate("s3://history/ledger", "")
//	j, err := daybook.Open(ctx, "journal", def, daybook.Options{
//		Remote: daybook.Remote{Location: at, Connect: s3.Connect, KeepLocal: new(int64(1 << 30))},
//	})
//
// The journal stores its bucket's location, so a reader needs only a way to connect:
//
//	r, err := daybook.OpenReader("journal", daybook.ReadOptions{Connect: s3.Connect})
//
// Credentials come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN,
// or else from the profile AWS_PROFILE in the AWS credentials and config files, which may
// assume a role or run a credential_process as in the AWS CLI. Without any, no request is
// sent. See [Options] for an instance's role.
//
// The buckets are a [daybook.ConditionalBucket], through the header If-None-Match, and a
// [daybook.DeletingBucket].
//
// Each method of a bucket sends one request, or one for each page of a listing. Timeouts
// and retries are left to the journal.
package s3
