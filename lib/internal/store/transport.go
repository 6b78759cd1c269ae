package store

import "net/http"

// newTransport starts from the default transport, which knows the proxy variables.
func newTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableCompression = true
	separateConnections(transport)
	return transport
}

// separateConnections gives each range a connection, and keeps it for the next.
// HTTP/2 would put them all on one, under that connection's limits.
func separateConnections(transport *http.Transport) {
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil // a clone still offers h2
	}
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
}
