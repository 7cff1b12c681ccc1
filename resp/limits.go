package resp

import "time"

// The limits on a client. One that passes a limit on its commands gets an error
// and is disconnected.
const (
	// MaxCommandBytes and MaxCommandWords bound a command as it is sent, framing
	// and name included.
	MaxCommandBytes = 1 << 20
	MaxCommandWords = 1 << 16

	// MaxLoginBytes and MaxLoginWords take their place until the client has
	// authenticated. They leave room for a cloud provider's token as a password.
	MaxLoginBytes = 16 << 10
	MaxLoginWords = 64

	// MaxPending is how many of a client's pipelined commands are under way at
	// once. The rest wait their turn.
	MaxPending = 256

	// MaxReadAhead is how much is read from behind a blocking command in order to
	// see a disconnect. Behind more, one is seen only when the command ends.
	MaxReadAhead = 1 << 20

	// BufferBytes is the most that a client's input buffer holds without room from
	// CommandBudget. An inline command has to fit in it.
	BufferBytes = 16 << 10

	// chunkBytes is the size of redcon's read buffer, and of the reply buffer.
	// While that cannot be sent, no more commands are read, so a client that writes a
	// whole pipeline before it reads must keep the replies within what the sockets hold.
	chunkBytes = 4 << 10

	// fewClients is how many clients may each keep the buffers that make long pipelines faster.
	fewClients = 128
)

// The memory of all clients together. A client may wait for room for a reply
// while it has room for a command, but never the other way round.
const (
	// CommandBudget is for large commands, from their arrival until they are answered.
	CommandBudget = 8 << 20

	// AheadBudget is for pipelined commands under way, and for what is read from behind
	// blocking ones. Nobody waits for it: without it, commands go fewer at a time. It is
	// apart from CommandBudget because its holders go on to wait for that.
	AheadBudget = 4 << 20

	// ReplyBudget is for replies that are being built or have not been taken.
	ReplyBudget = 16 << 20

	// OwnBytes is what a client has of its own for one command, and for one reply, so that small ones never wait.
	OwnBytes = 16 << 10
)

// commandCost is about how much memory a command takes while it runs: its text
// as words and as requests to the upstream, and what is made of each word.
func commandCost(bytes, words int) int { return 2*bytes + 64*words + 1024 }

func wordsCost(words []string) int {
	bytes := 0
	for _, word := range words {
		bytes += len(word)
	}
	return commandCost(bytes, len(words))
}

// The defaults of Options.
const (
	DefaultMaxClients   = 1000
	DefaultAuthTimeout  = 10 * time.Second
	DefaultSendTimeout  = 10 * time.Second
	DefaultRoomTimeout  = 15 * time.Second
	DefaultWriteTimeout = 30 * time.Second
)
