package topo

import "strings"

const broadcom = "0x1000"

// Downstream returns the devices on a switch's ports. Broadcom's Gen4 and Gen5 switches show up as two
// levels although all their ports run at full rate, so the inner level is left out and returned as fused.
func (p *PCI) Downstream() (devices, fused []*PCI) {
	for _, child := range p.Children {
		if p.isBroadcom("0xc010", "0xa") && child.isBroadcom("0xc010", "0xa") ||
			p.isBroadcom("0xc030", "0x0") && child.isBroadcom("0xc030", "0x1") {
			if len(child.Children) > 0 && len(child.Nets) == 0 {
				devices, fused = append(devices, child.Children...), append(fused, child)
				continue
			}
		}
		devices = append(devices, child)
	}
	return devices, fused
}

func (p *PCI) isBroadcom(device, subDevicePrefix string) bool {
	return p.Vendor == broadcom && p.SubVendor == broadcom &&
		p.Device == device && strings.HasPrefix(p.SubDevice, subDevicePrefix)
}
