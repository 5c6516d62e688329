package main

import _ "github.com/weblock/weblock/admin"
