<!-- Eight V100s in a hybrid cube mesh of 6 NVLinks each. Each pair shares a PCIe switch with a 100 Gb/s NIC. -->
<system version="1" name="8 V100, cube mesh">
  <cpu numaid="0" affinity="00000000,ffffffff" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="79">
    <pci busid="0000:10:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:12:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="70" rank="0" gdr="1">
          <nvlink target="0000:13:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:42:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:43:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="70" rank="1" gdr="1">
          <nvlink target="0000:12:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:42:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:43:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:73:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:14:00.0" class="0x020700" vendor="0x15b3" device="0x1013" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_0" dev="0" speed="100000" port="1" guid="0xa0" maxconn="131072" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:40:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:42:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="70" rank="2" gdr="1">
          <nvlink target="0000:12:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:13:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:43:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:a2:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:43:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="70" rank="3" gdr="1">
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:13:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:42:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:a3:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:44:00.0" class="0x020700" vendor="0x15b3" device="0x1013" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_1" dev="1" speed="100000" port="1" guid="0xa1" maxconn="131072" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="ffffffff,00000000" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="79">
    <pci busid="0000:70:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:72:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="70" rank="4" gdr="1">
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:73:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:a2:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:a3:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:73:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="70" rank="5" gdr="1">
          <nvlink target="0000:13:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:a2:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:a3:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:74:00.0" class="0x020700" vendor="0x15b3" device="0x1013" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_2" dev="2" speed="100000" port="1" guid="0xa2" maxconn="131072" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <pci busid="0000:a0:00.0" class="0x060400" vendor="0x10b5" device="0x8764" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:a2:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="70" rank="6" gdr="1">
          <nvlink target="0000:42:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:73:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:a3:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:a3:00.0" class="0x030200" vendor="0x10de" device="0x1db5" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="70" rank="7" gdr="1">
          <nvlink target="0000:43:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:72:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:73:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:a2:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:a4:00.0" class="0x020700" vendor="0x15b3" device="0x1013" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic>
          <net name="mlx5_3" dev="3" speed="100000" port="1" guid="0xa3" maxconn="131072" gdr="1"/>
        </nic>
      </pci>
    </pci>
  </cpu>
</system>
