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

	// BufferBytes is the size of a client's input buffer and of its output
	// buffer. An inline command has to fit in the one. While the other cannot be
	// sent, no more commands are read, so a client that writes a whole pipeline
	// before it reads must keep the replies within what the sockets hold.
	BufferBytes = 16 << 10
)

// The defaults of Options.
const (
	DefaultMaxClients   = 1000
	DefaultAuthTimeout  = 10 * time.Second
	DefaultWriteTimeout = 30 * time.Second
)
