#ifndef RT_RECORD_SNAPSHOT_H
#define RT_RECORD_SNAPSHOT_H

/* The bytes of the instruction by which the emulator knows retread_snapshot(): a NOP that spells "SNAP". */
#define RT_SNAPSHOT_MARK 0x0f, 0x1f, 0x80, 0x53, 0x4e, 0x41, 0x50

#endif
