<!-- Four MI250s of two dies each, joined by bundles of 1, 2 or 4 xGMI links. Each shares a PCIe switch with a 200 Gb/s NIC. -->
<system version="2" name="4 MI250">
  <cpu numaid="0" affinity="00000000,ffffffff" arch="x86_64" vendor="AuthenticAMD" familyid="175" modelid="1">
    <pci busid="0000:10:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:12:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="104" gcn="gfx90a" rank="0" gdr="1">
          <xgmi target="0000:13:00.0" count="4" tclass="0x038000"/>
          <xgmi target="0000:52:00.0" count="2" tclass="0x038000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="104" gcn="gfx90a" rank="1" gdr="1">
          <xgmi target="0000:12:00.0" count="4" tclass="0x038000"/>
          <xgmi target="0000:33:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:73:00.0" count="1" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:14:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_0" dev="0" speed="200000" port="1" guid="0x1" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:30:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:32:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="104" gcn="gfx90a" rank="2" gdr="1">
          <xgmi target="0000:33:00.0" count="4" tclass="0x038000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:72:00.0" count="2" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:33:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="104" gcn="gfx90a" rank="3" gdr="1">
          <xgmi target="0000:13:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:32:00.0" count="4" tclass="0x038000"/>
          <xgmi target="0000:53:00.0" count="1" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:34:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_1" dev="1" speed="200000" port="1" guid="0x2" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="ffffffff,00000000" arch="x86_64" vendor="AuthenticAMD" familyid="175" modelid="1">
    <pci busid="0000:50:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:52:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="104" gcn="gfx90a" rank="4" gdr="1">
          <xgmi target="0000:12:00.0" count="2" tclass="0x038000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:53:00.0" count="4" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:53:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="104" gcn="gfx90a" rank="5" gdr="1">
          <xgmi target="0000:33:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:52:00.0" count="4" tclass="0x038000"/>
          <xgmi target="0000:73:00.0" count="1" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:54:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_2" dev="2" speed="200000" port="1" guid="0x3" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:70:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="16.0 GT/s PCIe" link_width="16">
      <pci busid="0000:72:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="104" gcn="gfx90a" rank="6" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:32:00.0" count="2" tclass="0x038000"/>
          <xgmi target="0000:73:00.0" count="4" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:73:00.0" class="0x038000" vendor="0x1002" device="0x740c" link_speed="16.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="104" gcn="gfx90a" rank="7" gdr="1">
          <xgmi target="0000:13:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:53:00.0" count="1" tclass="0x038000"/>
          <xgmi target="0000:72:00.0" count="4" tclass="0x038000"/>
        </gpu>
      </pci>
      <pci busid="0000:74:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="16.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_3" dev="3" speed="200000" port="1" guid="0x4" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
</system>
