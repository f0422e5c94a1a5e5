// Drains a receiver with no credit, with credit that messages use up, and with credit to spare.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/Azure/go-amqp"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	connection := must(amqp.Dial(ctx, os.Args[1], nil))
	defer connection.Close()
	session := must(connection.NewSession(ctx, nil))
	receiver := must(session.NewReceiver(ctx, "Q", &amqp.ReceiverOptions{Credit: -1}))

	for _, round := range []struct{ credit, messages uint32 }{{0, 0}, {2, 2}, {5, 1}, {0, 0}} {
		must(0, receiver.IssueCredit(round.credit))
		for count := uint32(0); count < round.messages; count++ {
			message := must(receiver.Receive(ctx, nil))
			fmt.Println(message.Value)
			must(0, receiver.AcceptMessage(ctx, message))
		}
		must(0, receiver.DrainCredit(ctx, nil))
		fmt.Println("drained")
	}
}
