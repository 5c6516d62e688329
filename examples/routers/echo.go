package routers

import (
	"net/http"

	"github.com/labstack/echo/v4"
)

// Echo turns the result of middleware.Lock into middleware for an echo route
// or group. Unlike echo.WrapMiddleware, it passes on the route's parameters.
func Echo(lock func(http.Handler) http.Handler) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) (err error) {
			request, response := c.Request(), c.Response()
			for _, name := range c.ParamNames() {
				request.SetPathValue(name, c.Param(name))
			}
			request.Pattern = pattern(c.Path())

			// What runs afterwards, such as a logger, must see what the client saw.
			defer c.SetRequest(request)
			defer c.SetResponse(response)
			lock(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				c.SetRequest(r)
				c.SetResponse(echo.NewResponse(w, c.Echo()))
				err = next(c)
			})).ServeHTTP(response, request)
			return err
		}
	}
}
