<!-- Eight A40s without NVLink: two to a PCIe switch, two switches to a CPU. The one NIC is on the first CPU. -->
<system version="1" name="8 A40, PCIe">
  <cpu numaid="0" affinity="00000000,ffffffff" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="106">
    <pci busid="0000:10:00.0" class="0x060400" vendor="0x11f8" device="0x4000" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:12:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="86" rank="0" gdr="1"/>
      </pci>
      <pci busid="0000:13:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="86" rank="1" gdr="1"/>
      </pci>
    </pci>
    <pci busid="0000:40:00.0" class="0x060400" vendor="0x11f8" device="0x4000" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:42:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="86" rank="2" gdr="1"/>
      </pci>
      <pci busid="0000:43:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="86" rank="3" gdr="1"/>
      </pci>
    </pci>
    <pci busid="0000:60:00.0" class="0x020700" vendor="0x15b3" device="0x101b" link_speed="16.0 GT/s PCIe" link_width="16">
      <nic>
        <net name="mlx5_0" dev="0" speed="100000" port="1" guid="0xa0" maxconn="131072" gdr="1"/>
      </nic>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="ffffffff,00000000" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="106">
    <pci busid="0000:70:00.0" class="0x060400" vendor="0x11f8" device="0x4000" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:72:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="86" rank="4" gdr="1"/>
      </pci>
      <pci busid="0000:73:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="86" rank="5" gdr="1"/>
      </pci>
    </pci>
    <pci busid="0000:a0:00.0" class="0x060400" vendor="0x11f8" device="0x4000" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:a2:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="86" rank="6" gdr="1"/>
      </pci>
      <pci busid="0000:a3:00.0" class="0x030200" vendor="0x10de" device="0x2235" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="86" rank="7" gdr="1"/>
      </pci>
    </pci>
  </cpu>
</system>
