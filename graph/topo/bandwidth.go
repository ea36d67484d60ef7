package topo

import (
	"cmp"
	"strconv"
	"strings"
)

// LocalBandwidth stands for a hop that is never the limit, such as one inside a GPU.
const LocalBandwidth = 5000.0

// CPU vendors, as CPUID names them.
const (
	VendorIntel   = "GenuineIntel"
	VendorAMD     = "AuthenticAMD"
	VendorCentaur = "CentaurHauls"
	VendorZhaoxin = "Shanghai"
)

// intelOverhead is the extra load of traffic between GPUs that an Intel CPU cuts into 64-byte packets.
const intelOverhead = 1.2

// TransferRate returns the GT/s of a link speed such as "16.0 GT/s PCIe", or 0 if it names none.
func TransferRate(linkSpeed string) float64 {
	number, _, _ := strings.Cut(strings.ToUpper(linkSpeed), "GT/S")
	rate, _ := strconv.ParseFloat(strings.TrimSpace(number), 64)
	return rate
}

// Bandwidth returns that of the link to the device's parent. What is not known counts as 8 GT/s x16.
func (p *PCI) Bandwidth() float64 {
	x16 := 12.0
	switch rate := TransferRate(p.LinkSpeed); rate {
	case 2.5, 5:
		x16 = rate * 6 / 5
	case 16, 32, 64:
		x16 = rate * 3 / 2
	}
	return x16 * float64(cmp.Or(p.LinkWidth, 16)) / 16
}

// Bandwidth returns the port's line rate. One that is not known counts as 10 Gb/s.
func (n Net) Bandwidth() float64 { return float64(cmp.Or(n.Megabits, 10000)) / 8000 }

// Bandwidth returns that of the whole bundle.
func (c ChipLink) Bandwidth() float64 { return float64(c.Count) * float64(c.Megabytes) / 1000 }

func (g *GPU) linkKind() LinkKind {
	if g.GCN != "" {
		return XGMI
	}
	return NVLink
}

// linkBandwidth returns that of one NVLink or xGMI link.
func (g *GPU) linkBandwidth() float64 {
	gcn := strings.TrimPrefix(g.GCN, "gfx")
	switch {
	case strings.HasPrefix(gcn, "90a"), gcn == "910":
		return 36
	case strings.HasPrefix(gcn, "94"), strings.HasPrefix(gcn, "95"):
		return 48
	case gcn != "":
		return 24
	case g.SM >= 100:
		return 40.1
	case g.SM >= 90:
		return 20.6
	case g.SM == 86:
		return 12
	case g.SM >= 60 && g.SM < 70:
		return 18
	}
	return 20
}

// socketBandwidth returns that of the link to another CPU.
func (c *CPU) socketBandwidth() float64 {
	intel := c.madeBy(VendorIntel) && c.Family == 6
	switch {
	case c.Arch == "ppc64":
		return 32
	case c.madeBy(VendorAMD):
		return 16
	case intel && c.Model >= 0xcf:
		return 40
	case intel && c.Model >= 0x8f:
		return 22
	case intel && c.Model >= 0x55:
		return 10
	case (c.madeBy(VendorCentaur) || c.madeBy(VendorZhaoxin)) && c.Family == 7 && c.Model == 0x5b:
		return 9
	}
	return 6
}

func (c *CPU) madeBy(vendor string) bool { return strings.EqualFold(c.Vendor, vendor) }
