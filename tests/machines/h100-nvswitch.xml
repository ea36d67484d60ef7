<!-- Eight H100s with 18 NVLinks each to four NVSwitches. Each shares a Broadcom Gen5 switch with a 400 Gb/s NIC. -->
<system version="1" name="8 H100, NVSwitch">
  <cpu numaid="0" affinity="00000000,ffffffff" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
    <pci busid="0000:10:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:12:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:14:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="0" sm="90" rank="0" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:16:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:18:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_0" dev="0" speed="400000" port="1" guid="0xa0" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
    <pci busid="0000:28:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:2a:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:2c:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="1" sm="90" rank="1" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:2e:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:30:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_1" dev="1" speed="400000" port="1" guid="0xa1" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
    <pci busid="0000:40:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:42:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:44:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="2" sm="90" rank="2" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:46:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:48:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_2" dev="2" speed="400000" port="1" guid="0xa2" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
    <pci busid="0000:58:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:5a:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:5c:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="3" sm="90" rank="3" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:5e:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:60:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_3" dev="3" speed="400000" port="1" guid="0xa3" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1" affinity="ffffffff,00000000" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
    <pci busid="0000:70:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:72:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:74:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="4" sm="90" rank="4" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:76:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:78:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_4" dev="4" speed="400000" port="1" guid="0xa4" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
    <pci busid="0000:88:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:8a:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:8c:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="5" sm="90" rank="5" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:8e:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:90:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_5" dev="5" speed="400000" port="1" guid="0xa5" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
    <pci busid="0000:a0:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:a2:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:a4:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="6" sm="90" rank="6" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:a6:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:a8:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_6" dev="6" speed="400000" port="1" guid="0xa6" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
    <pci busid="0000:b8:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0072" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:ba:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:bc:00.0" class="0x030200" vendor="0x10de" device="0x2330" link_speed="32.0 GT/s PCIe" link_width="16">
          <gpu dev="7" sm="90" rank="7" gdr="1">
            <nvlink target="0000:e0:00.0" count="4" tclass="0x068000"/>
            <nvlink target="0000:e1:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e2:00.0" count="5" tclass="0x068000"/>
            <nvlink target="0000:e3:00.0" count="4" tclass="0x068000"/>
          </gpu>
        </pci>
      </pci>
      <pci busid="0000:be:00.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003" link_speed="32.0 GT/s PCIe" link_width="16">
        <pci busid="0000:c0:00.0" class="0x020700" vendor="0x15b3" device="0x1021" link_speed="32.0 GT/s PCIe" link_width="16">
          <nic>
            <net name="mlx5_7" dev="7" speed="400000" port="1" guid="0xa7" maxconn="131072" gdr="1"/>
          </nic>
        </pci>
      </pci>
    </pci>
  </cpu>
</system>
