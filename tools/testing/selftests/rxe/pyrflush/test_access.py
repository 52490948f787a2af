# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Keys, allow lists and holds, as a Python program sees them."""

import ipaddress

from pyrflush.case import HAVE_RFLUSH, Case

if HAVE_RFLUSH:
    import rflush


class PythonAccess(Case):
    def test_the_key_reaches_connections_and_logs(self):
        key = self.folder / "key"
        key.write_text("a secret of some length\n")
        address = self.serve_file(key_file=key, allow=[ipaddress.ip_network("192.0.2.0/24")])
        self.assertRaisesRegex(rflush.DeniedError, "requires a key", rflush.Connection, address)
        self.assertRaises(FileNotFoundError, rflush.Connection, address, key_file=f"{key}s")
        with rflush.Log([address], key_file=key) as log:
            log.append(b"one")
        with rflush.LogReader(address, key_file=str(key)) as reader:
            self.assertEqual([record.data for record in reader.read()], [b"one"])

    def test_one_string_is_one_entry(self):
        self.listen(allow="192.0.2.0/24")
        self.assertRaisesRegex(OSError, "cannot allow '192.0.2/24'", self.listen,
                               allow="192.0.2/24")

    def test_a_region_can_be_held_and_taken(self):
        address = self.serve_file()
        holder = self.enterContext(rflush.Connection(address, exclusive=True))
        with rflush.Connection(address) as other:
            self.assertEqual((other.read_only, other.hold, holder.holder), (True, 0, None))
            self.assertRaisesRegex(rflush.InUseError, other.holder, other.write, 0, b"x")
        with rflush.Connection(address, force=True) as forcing:
            forcing.durable_write(0, b"x")
        self.assertRaises(rflush.InUseError, rflush.Connection, address, resume=holder.hold)
