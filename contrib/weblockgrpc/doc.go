// Package weblockgrpc puts weblock's middleware on gRPC's methods.
//
//	lock := middleware.Lock(locker, "project", weblockgrpc.FromRequest((*pb.EditRequest).GetProjectId))
//	server := grpc.NewServer(grpc.ChainUnaryInterceptor(weblockgrpc.Unary(lock, pb.Projects_Edit_FullMethodName)))
//
// The middleware sees a call as a POST with no body, whose route is the full method name and whose
// headers are its metadata. So [middleware.Header] takes an id from metadata.
//
// The options about methods, bodies and server timeouts do not apply. For readers, use a second
// interceptor whose lock options have weblocker.WithShared.
//
// # Answers
//
// A refusal has an ErrorInfo in the domain "weblock". The first three below are safe to repeat, and
// also have a RetryInfo. The handler has run only with LOCK_LOST, perhaps in part.
//
//	Aborted             BUSY                 others held the lock for the whole wait
//	ResourceExhausted   QUEUE_FULL           too many calls were waiting
//	Unavailable         UNAVAILABLE, CLOSED  Redis was failing, or the locker is closed
//	InvalidArgument     BAD_ID               the id is missing or not valid
//	FailedPrecondition  HOLD_ENDED           the hold token in the metadata is wrong, or its hold is over
//	Internal            MISCONFIGURED        the method cannot take its lock
//	Internal            LOCK_LOST            the lock was lost during the call
//
// A call that ends during the wait gets Canceled or DeadlineExceeded, with no details.
//
// The RetryInfo's delay is that of [middleware.WithRetryAfter], in whole seconds. It is also in the
// trailer grpc-retry-pushback-ms, which gRPC's own retry policy obeys, and which forbids a retry of
// LOCK_LOST even if the policy lists INTERNAL. That policy does not retry a call that has received
// response headers, so set none outside the lock.
//
// [middleware.WithErrorHandler] can change the code, by writing the HTTP status of another answer,
// and the delay. It cannot make the call succeed. After a loss, headers and trailers that the
// handler has set are not taken back.
package weblockgrpc
