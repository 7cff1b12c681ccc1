package resp

// The limits on a client. One that passes a limit on its commands gets an error
// and is disconnected.
const (
	// maxCommandBytes and maxCommandWords bound a command as it is sent, framing
	// and name included.
	maxCommandBytes = 1 << 20
	maxCommandWords = 1 << 16

	// maxLoginBytes and maxLoginWords take their place until the client has
	// authenticated. They leave room for a cloud provider's token as a password.
	maxLoginBytes = 16 << 10
	maxLoginWords = 64

	// maxPending is how many of a client's pipelined commands are under way at
	// once. The rest wait their turn.
	maxPending = 256

	// maxReadAhead is how much is read from behind a blocking command in order to
	// see a disconnect. Behind more, one is seen only when the command ends.
	maxReadAhead = 1 << 20

	// bufferBytes is the most that a client's input buffer holds without room from
	// commandBudget. An inline command has to fit in it.
	bufferBytes = 16 << 10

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
	// commandBudget is for large commands, from their arrival until they are answered.
	commandBudget = 8 << 20

	// aheadBudget is for pipelined commands under way, and for what is read from behind
	// blocking ones. Nobody waits for it: without it, commands go fewer at a time. It is
	// apart from commandBudget because its holders go on to wait for that.
	aheadBudget = 4 << 20

	// replyBudget is for replies that are being built or have not been taken.
	replyBudget = 16 << 20

	// ownBytes is what a client has of its own for one command, and for one reply, so that small ones never wait.
	ownBytes = 16 << 10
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
