/* The micro:bit's nRF51. The emulated Cortex-M4F board has more of both at the same addresses. */
MEMORY {
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 16K
}
