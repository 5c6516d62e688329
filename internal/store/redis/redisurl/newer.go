package redisurl

import (
	"net/url"
	"strconv"
)

// newerOptions are the URL options that go-redis 9.24 reads and 9.22 refuses. Earlier
// releases were built with 9.24, so URLs that have these options must go on working.
var newerOptions = []string{
	"auth_empty_password", "sentinel_auth_empty_password", "tls_verify_node_host",
	"conn_max_lifetime_reap_interval", "route_by_latency_tolerance", "disable_identity", "identity_suffix",
	"pipeline_min_idle_conns", "pipeline_pool_size", "pipeline_read_buffer_size", "pipeline_write_buffer_size",
}

// anyPassword logs in a user that has the rule nopass. Without a password go-redis
// would not log in at all, and so would act as the default user.
const anyPassword = "nopass"

// withoutNewerOptions returns u as go-redis 9.22 can read it. Most of the options only
// tune the client, and are dropped. Those that ask for a login become a password.
func withoutNewerOptions(u url.URL) *url.URL {
	query := u.Query()
	isSet := func(option string) bool {
		set, _ := strconv.ParseBool(query.Get(option))
		return set
	}
	hostLogin := "auth_empty_password" // the option that applies to the login before the host
	if query.Has("master_name") {
		hostLogin = "sentinel_auth_empty_password"
		if isSet("auth_empty_password") && query.Get("username") != "" && query.Get("password") == "" {
			query.Set("password", anyPassword)
		}
	}
	if password, _ := u.User.Password(); isSet(hostLogin) && u.User.Username() != "" && password == "" {
		u.User = url.UserPassword(u.User.Username(), anyPassword)
	}
	for _, option := range newerOptions {
		query.Del(option)
	}
	u.RawQuery = query.Encode()
	return &u
}
