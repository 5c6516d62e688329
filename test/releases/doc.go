// Package releases runs the working tree on one Redis with release 1, and with release 2,
// as a rolling deploy does. All of them work under the ACL that release 1 documents.
//
// A test skips unless the checkout has the commit of the release that it needs, and Go is
// new enough to build that release.
package releases
