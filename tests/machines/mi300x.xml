<!-- Eight MI300Xs, each with one xGMI link to every other. Each shares a PCIe switch with a 400 Gb/s NIC. -->
<system version="2" name="8 MI300X">
  <cpu numaid="0" affinity="00000000,ffffffff" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
    <pci busid="0000:10:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:12:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="304" gcn="gfx942" rank="0" gdr="1">
          <xgmi target="0000:22:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:42:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:62:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:82:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:14:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_0" dev="0" speed="400000" port="1" guid="0x1" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:20:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:22:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="304" gcn="gfx942" rank="1" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:42:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:62:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:82:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:24:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_1" dev="1" speed="400000" port="1" guid="0x2" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:30:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:32:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="304" gcn="gfx942" rank="2" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:22:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:42:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:62:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:82:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:34:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_2" dev="2" speed="400000" port="1" guid="0x3" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:40:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:42:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="304" gcn="gfx942" rank="3" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:22:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:62:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:82:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:44:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_3" dev="3" speed="400000" port="1" guid="0x4" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="ffffffff,00000000" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
    <pci busid="0000:50:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:52:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="304" gcn="gfx942" rank="4" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:22:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:42:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:62:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:82:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:54:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_4" dev="4" speed="400000" port="1" guid="0x5" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:60:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:62:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="304" gcn="gfx942" rank="5" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:22:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:42:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:82:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:64:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_5" dev="5" speed="400000" port="1" guid="0x6" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:70:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:72:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="304" gcn="gfx942" rank="6" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:22:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:42:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:62:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:82:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:74:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_6" dev="6" speed="400000" port="1" guid="0x7" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:80:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:82:00.0" class="0x120000" vendor="0x1002" device="0x74a1" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="304" gcn="gfx942" rank="7" gdr="1">
          <xgmi target="0000:12:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:22:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:32:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:42:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:52:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:62:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:72:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:84:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_7" dev="7" speed="400000" port="1" guid="0x8" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
</system>
