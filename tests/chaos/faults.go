package main

import "syscall"

// Each fault returns the function that ends it.

// partition cuts a host, or the server, off from all others. There is one partition at a time.
func (h *host) partition() (heal func()) {
	w := h.world
	w.must(cutOff(h.address))
	w.ledger.fault(h.name, "is partitioned", cut)
	return func() {
		w.must(cutOff(""))
		w.ledger.recovery(h.name, "is reconnected")
		h.rejoin()
	}
}

// rejoin spares the half minute after which gossip would try again by itself.
func (h *host) rejoin() { _ = h.world.server.ask("PUT", "agent/join/"+h.address, nil) }

// stall stops the deployer. The agent and the app run on.
func (h *host) stall() (wake func()) {
	h.deployer.signal(syscall.SIGSTOP)
	h.world.ledger.fault(h.name, "has its deployer stopped", harmless)
	return func() {
		h.world.ledger.recovery(h.name, "has its deployer continued")
		h.deployer.signal(syscall.SIGCONT)
	}
}

// freeze stops the deployer and the agent, as when a virtual machine is paused.
func (h *host) freeze() (thaw func()) {
	h.deployer.signal(syscall.SIGSTOP)
	h.agent.signal(syscall.SIGSTOP)
	h.world.ledger.fault(h.name, "is frozen", cut)
	return func() {
		h.world.ledger.recovery(h.name, "is thawed")
		h.agent.signal(syscall.SIGCONT)
		h.deployer.signal(syscall.SIGCONT)
		h.rejoin()
	}
}

// killDeployer leaves the app as the hooks have left it.
func (h *host) killDeployer() (restart func()) {
	h.deployer.kill()
	h.world.ledger.fault(h.name, "has its deployer killed", harmless)
	return func() {
		h.world.ledger.recovery(h.name, "has its deployer started again")
		h.startDeployer()
	}
}

// crash kills everything on the host. At boot, the app starts from what is in dest.
func (h *host) crash() (boot func()) {
	h.deployer.kill()
	h.agent.kill()
	h.world.ledger.fault(h.name, "crashes", powerOff)
	return func() {
		h.world.ledger.recovery(h.name, "boots")
		h.world.ledger.start(h.name, h.inDest())
		h.startAgent()
		h.startDeployer()
	}
}
