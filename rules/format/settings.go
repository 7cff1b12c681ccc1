package format

// Settings are the top-level fields of redsweep's own file, less its rules.
type Settings struct {
	Upstream         string      `mapstructure:"upstream"`
	UpstreamPassword string      `mapstructure:"upstream_password"`
	UpstreamTLS      UpstreamTLS `mapstructure:"upstream_tls"`
	Listen           string      `mapstructure:"listen"`
	ListenTLS        TLS         `mapstructure:"listen_tls"`
	Metrics          string      `mapstructure:"metrics"`
	StateDir         string      `mapstructure:"state_dir"`
	BackupKeep       string      `mapstructure:"backup_keep"` // for rules.ParseDuration; viper's own reads 3600 as nanoseconds
	Timezone         string      `mapstructure:"timezone"`    // for time.LoadLocation
	MaxClients       int         `mapstructure:"max_clients"`
	Protect          []string    `mapstructure:"protect"`
	Users            []User      `mapstructure:"users"`
}

// TLS names PEM files.
type TLS struct {
	CA   string `mapstructure:"ca"`
	Cert string `mapstructure:"cert"`
	Key  string `mapstructure:"key"`
}

// UpstreamTLS is TLS on the client's side.
type UpstreamTLS struct {
	TLS                `mapstructure:",squash"`
	ServerName         string `mapstructure:"server_name"`
	InsecureSkipVerify bool   `mapstructure:"insecure_skip_verify"`
}

// User is one login to the sidecar.
type User struct {
	Name     string   `mapstructure:"name"`
	Password string   `mapstructure:"password"`
	Allow    []string `mapstructure:"allow"`
}
