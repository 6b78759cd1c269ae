package backend

import "net/http"

// NewTransport starts from the default transport, which knows the proxy variables.
func NewTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true
	SeparateConnections(transport)
	return transport
}

// SeparateConnections gives each range a connection, and keeps it for the next.
// HTTP/2 would put them all on one, under that connection's limits.
func SeparateConnections(transport *http.Transport) {
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil // a clone still offers h2
	}
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
}
