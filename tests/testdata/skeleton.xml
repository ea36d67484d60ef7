<!-- Only the PCI tree, as cloud images give it: eight GPUs, two to a switch. Detection finds the rest. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:10:00.0">
      <pci busid="0000:12:00.0"/>
      <pci busid="0000:13:00.0"/>
    </pci>
    <pci busid="0000:40:00.0">
      <pci busid="0000:42:00.0"/>
      <pci busid="0000:43:00.0"/>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:70:00.0">
      <pci busid="0000:72:00.0"/>
      <pci busid="0000:73:00.0"/>
    </pci>
    <pci busid="0000:a0:00.0">
      <pci busid="0000:a2:00.0"/>
      <pci busid="0000:a3:00.0"/>
    </pci>
  </cpu>
</system>
