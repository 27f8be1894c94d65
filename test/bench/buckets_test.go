package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/firnlog/firn/internal/testkit/firnproc"
	"github.com/firnlog/firn/internal/testkit/must"
	"github.com/firnlog/firn/internal/testkit/peers"
	"github.com/firnlog/firn/internal/testkit/s3proxy"
)

// A store is MinIO, which can be reached straight or through a proxy that counts requests.
type store struct {
	*peers.S3Server
	proxy *s3proxy.Proxy
}

func startStore(b *testing.B, speed s3proxy.Speed) store {
	server := peers.MinIO(b)
	s := store{server, s3proxy.New(b, server.Endpoint)}
	s.proxy.SetSpeed(speed)
	return s
}

// A route is one of the two ways to a store.
type route struct{ name, label, endpoint string }

func (s store) routes() []route {
	return []route{{"minio", "MinIO", s.Endpoint}, {"proxy", "the S3-like proxy", s.proxy.Endpoint}}
}

// options are those of a broker with a new bucket.
func (s store) options(b *testing.B, endpoint string, settings ...string) firnproc.Options {
	return firnproc.Options{Bucket: s.NewBucket(b), Endpoint: endpoint, Env: s.Env(), Settings: settings}
}

func bucketName(url string) *string { return aws.String(strings.TrimPrefix(url, "s3://")) }

// open lets anyone use a bucket without signing.
func (s store) open(b *testing.B, url string) {
	policy := fmt.Sprintf(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*",
		"Action":["s3:GetObject","s3:PutObject","s3:DeleteObject"],"Resource":"arn:aws:s3:::%s/*"}]}`, *bucketName(url))
	_, err := s.Client.PutBucketPolicy(b.Context(), &s3.PutBucketPolicyInput{Bucket: bucketName(url), Policy: &policy})
	must.Pass(b, err)
}

// empty keeps the turns from filling the disk.
func (s store) empty(b *testing.B, url string) {
	for key := range s.sizes(b, url) {
		_, err := s.Client.DeleteObject(b.Context(), &s3.DeleteObjectInput{Bucket: bucketName(url), Key: &key})
		must.Pass(b, err)
	}
}

func (s store) sizes(b *testing.B, url string) map[string]int64 {
	sizes := map[string]int64{}
	for pages := s3.NewListObjectsV2Paginator(s.Client, &s3.ListObjectsV2Input{Bucket: bucketName(url)}); pages.HasMorePages(); {
		page, err := pages.NextPage(b.Context())
		must.Pass(b, err)
		for _, o := range page.Contents {
			sizes[*o.Key] = *o.Size
		}
	}
	return sizes
}

// download reads an open bucket in many large ranges at once, and keeps nothing.
// No broker could replay faster, even with a consumer that cost nothing.
func (s store) download(b *testing.B, endpoint, url string) figures {
	const piece, atOnce = 8 * mib, 24
	transport := &http.Transport{MaxIdleConnsPerHost: atOnce, ReadBufferSize: 256 * kib}
	defer transport.CloseIdleConnections()
	gets, ctx := errgroup.WithContext(b.Context())
	gets.SetLimit(atOnce)
	sizes, total := s.sizes(b, url), int64(0)
	began := time.Now()
	for key, size := range sizes {
		total += size
		for at := int64(0); at < size; at += piece {
			gets.Go(func() error {
				req, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+"/"+*bucketName(url)+"/"+key, nil)
				if err != nil {
					return err
				}
				req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", at, at+piece-1))
				resp, err := transport.RoundTrip(req)
				if err != nil {
					return err
				}
				defer resp.Body.Close()
				if resp.StatusCode != http.StatusPartialContent {
					return fmt.Errorf("GET %s: %s", key, resp.Status)
				}
				_, err = io.Copy(io.Discard, resp.Body)
				return err
			})
		}
	}
	must.Pass(b, gets.Wait())
	return figures{rate: float64(total) / mib / time.Since(began).Seconds()}
}

// put writes an object of an open bucket.
func put(ctx context.Context, transport *http.Transport, url string, data []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, url, bytes.NewReader(data))
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("PUT %s: %s", url, resp.Status)
	}
	return nil
}
