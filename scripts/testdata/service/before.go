// This is what a year-old service imports. check-install.sh adds weblock to it.
package main

import (
	_ "github.com/gin-gonic/gin"
	_ "github.com/lmittmann/tint"
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/redis/go-redis/v9"
	_ "github.com/spf13/pflag"
	_ "golang.org/x/term"
)
