// Calls test.Echo with grpc-go in every way, and fails if a call goes wrong.
//
// Its only argument is the address to call. grpc_server.py describes the service.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const patience = time.Minute

// pause is longer than the policy's timeout, so that only a stream can outlast it.
const pause = 2500 * time.Millisecond

type client struct{ connection *grpc.ClientConn }

func expect[T comparable](what string, got, wanted T) {
	if got != wanted {
		log.Fatalf("%s: got %v, but wanted %v", what, got, wanted)
	}
}

func (c client) unary(ctx context.Context, timeout time.Duration, message string, options ...grpc.CallOption) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer := &wrapperspb.StringValue{}
	err := c.connection.Invoke(ctx, "/test.Echo/Unary", wrapperspb.String(message), answer, options...)
	return answer.Value, err
}

func (c client) open(ctx context.Context, method string) grpc.ClientStream {
	kind := &grpc.StreamDesc{ClientStreams: method != "StreamOut", ServerStreams: method != "StreamIn"}
	stream, err := c.connection.NewStream(ctx, kind, "/test.Echo/"+method)
	expect("opening "+method, err, nil)
	return stream
}

func send(stream grpc.ClientStream, message string) {
	expect("sending "+message, stream.SendMsg(wrapperspb.String(message)), nil)
}

func receive(stream grpc.ClientStream, wanted string) {
	answer := &wrapperspb.StringValue{}
	expect("receiving "+wanted, stream.RecvMsg(answer), nil)
	expect("the message", answer.Value, wanted)
}

func (c client) awaitEvent(ctx context.Context, event string) {
	for {
		count, err := c.unary(ctx, patience, "count:"+event)
		expect("waiting for "+event, err, nil)
		if count != "0" {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (c client) checkUnary(ctx context.Context) {
	var header, trailer metadata.MD
	outgoing := metadata.AppendToOutgoingContext(ctx, "x-note", "hello", "x-blob-bin", "\x00\xff")
	answer, err := c.unary(outgoing, patience, "tea", grpc.Header(&header), grpc.Trailer(&trailer))
	expect("the echo's error", err, nil)
	expect("the echo", answer, "tea")
	for _, received := range []metadata.MD{header, trailer} {
		expect("the metadata", fmt.Sprintf("%q%q", received["x-note"], received["x-blob-bin"]), `["hello"]["\x00\xff"]`)
	}

	_, err = c.unary(ctx, patience, "missing")
	failure := status.Convert(err)
	expect("the code", failure.Code(), codes.NotFound)
	expect("the message", failure.Message(), "No such café: 100%.")
	expect("the detail", failure.Details()[0].(*wrapperspb.StringValue).Value, "the detail")
}

func (c client) checkDeadlines(ctx context.Context) {
	answer, err := c.unary(ctx, time.Second, "deadline")
	expect("the error", err, nil)
	millis, _ := strconv.Atoi(answer)
	expect("the server has at most a second", 0 < millis && millis <= 1020, true)
	for name, timeout := range map[string]time.Duration{"go-own": time.Second, "go-policy": patience} {
		_, err = c.unary(ctx, timeout, "hang:"+name)
		expect("the code of "+name, status.Code(err), codes.DeadlineExceeded)
		c.awaitEvent(ctx, "ended "+name)
	}
}

func (c client) checkStreams(ctx context.Context) {
	in := c.open(ctx, "StreamIn")
	send(in, "a")
	time.Sleep(pause)
	send(in, "b")
	expect("closing", in.CloseSend(), nil)
	receive(in, "ab")

	out := c.open(ctx, "StreamOut")
	send(out, "abc!")
	for _, letter := range []string{"a", "b", "c"} {
		receive(out, letter)
	}
	expect("the stream's code", status.Code(out.RecvMsg(&wrapperspb.StringValue{})), codes.DataLoss)

	both := c.open(ctx, "StreamBoth")
	send(both, "one")
	receive(both, "ONE")
	time.Sleep(pause)
	send(both, "two")
	receive(both, "TWO")
	expect("closing", both.CloseSend(), nil)
	expect("the stream's end", both.RecvMsg(&wrapperspb.StringValue{}), io.EOF)
}

func (c client) checkCancellation(ctx context.Context) {
	cancellable, cancel := context.WithCancel(ctx)
	defer cancel()
	endless := c.open(cancellable, "StreamOut")
	send(endless, "g…")
	receive(endless, "g")
	open := c.open(cancellable, "StreamBoth")
	send(open, "one")
	receive(open, "ONE")
	c.awaitEvent(ctx, "ended g… began")
	cancel()
	c.awaitEvent(ctx, "ended g…")
}

func main() {
	connection, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	expect("connecting", err, nil)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c := client{connection}
	c.checkUnary(ctx)
	c.checkDeadlines(ctx)
	c.checkStreams(ctx)
	c.checkCancellation(ctx)
	fmt.Println("Every call passed.")
}
