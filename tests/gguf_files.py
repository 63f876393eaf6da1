"""GGUF files made and edited with the `gguf` package, which is the oracle for the format."""

from dataclasses import dataclass, field

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType
PLAIN_TYPES = {"float32": Type.F32, "float16": Type.F16, "int32": Type.I32}


@dataclass
class GgufFile:
    """Whole numbers are saved as u32, in arrays as i32 or u64. A tensor named in `types` holds its raw blocks."""

    keys: dict
    tensors: dict
    types: dict = field(default_factory=dict)

    @staticmethod
    def read(path):
        file = gguf.GGUFReader(path)
        return GgufFile(
            {name: key.contents() for name, key in file.fields.items() if not name.startswith("GGUF.")},
            {tensor.name: np.array(tensor.data) for tensor in file.tensors},
            {tensor.name: tensor.tensor_type for tensor in file.tensors if tensor.data.dtype == np.uint8},
        )

    def type_of(self, name):
        return self.types.get(name) or PLAIN_TYPES[self.tensors[name].dtype.name]

    def floats(self, name):
        """A table of integers stays one."""
        kind = self.type_of(name)
        return self.tensors[name] if kind == Type.I32 else gguf.dequantize(self.tensors[name], kind)

    def save(self, path, alignment=None, **options):
        """Returns the path to give to -m. `options` go to gguf.GGUFWriter."""
        writer = gguf.GGUFWriter(path, self.keys["general.architecture"], **options)
        if alignment:
            writer.add_custom_alignment(alignment)
        for name, value in self.keys.items():
            if name != "general.architecture":
                kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
                is_wide = type(value) is list and any(type(item) is int and item >> 31 > 0 for item in value)
                writer.add_key_value(name, value, kind, gguf.GGUFValueType.UINT64 if is_wide else None)
        for name, tensor in self.tensors.items():
            writer.add_tensor(name, np.ascontiguousarray(tensor), raw_dtype=self.types.get(name))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return writer.format_shard_names(path)[0]
