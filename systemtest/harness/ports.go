package harness

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
)

// These ports are below those that systems hand out by themselves. No connection can then
// take one before its server has bound it, or while that is down.
const firstPort, ports = 12000, 20000

var portsTried atomic.Int64

// freeAddresses returns distinct loopback addresses that nothing listens on.
func freeAddresses(n int) (addresses []string, err error) {
	for tries := 0; len(addresses) < n && tries < ports; tries++ {
		var listener net.Listener
		// Programs that run at once begin far apart.
		port := firstPort + (int64(os.Getpid())*211+portsTried.Add(1))%ports
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			addresses, err = append(addresses, listener.Addr().String()), listener.Close()
		}
	}
	return addresses, err
}
