package main

// #include <stdint.h>
import "C"

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"sync"

	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
)

// paramTag makes a handle of a place in config.Table.
const paramTag = 0x7078 << 32

func bindParam(key word) (word, error) {
	if key == 0 {
		return 0, fault.InvalidArgument.Errorf("key is NULL")
	}
	place := config.Find(stringAt(key))
	if place < 0 {
		return 0, fault.InvalidArgument.Errorf("key %q is not one of Tutti's settings", stringAt(key))
	}
	return word(paramTag + place), nil
}

// readParam gives a setting as the next communicator would find it.
func readParam(handle word) (name string, value config.Param, err error) {
	if handle-paramTag >= word(len(config.Table)) {
		return "", value, fault.InvalidArgument.Errorf("handle %#x did not come from ncclParamBind", uint64(handle))
	}
	settings, _ := config.Load(cEnvironment{})
	name = config.Table[handle-paramTag].Name
	return name, settings.Param(name), nil
}

//export tuttiParamBind
func tuttiParamBind(out, key word) C.int {
	return run("ncclParamBind", func() error {
		bound, outErr := required[word]("out", out)
		handle, err := bindParam(key)
		if err = cmp.Or(outErr, err); err == nil {
			*bound = handle
		}
		return err
	})
}

//export tuttiParamGetInteger
func tuttiParamGetInteger(call, handle, out word, size, isSigned C.int) C.int {
	return run(borrowString(call), func() error {
		_, outErr := required[byte]("out", out)
		name, value, err := readParam(handle)
		bits := 8*size - isSigned
		switch above := value.Number >> bits; {
		case outErr != nil || err != nil:
			return cmp.Or(outErr, err)
		case value.Text == "" && !value.IsNumber:
			return fault.InvalidArgument.Errorf("%s is not set", name)
		case !value.IsNumber || above != 0 && (above != -1 || isSigned == 0):
			return fault.InvalidArgument.Errorf("%s is %q, which that type cannot hold", name, value.Text)
		}
		copy(sliceAt[byte](out, int(size)), binary.LittleEndian.AppendUint64(nil, uint64(value.Number)))
		return nil
	})
}

//export tuttiParamGetStr
func tuttiParamGetStr(handle, out word) C.int {
	return run("ncclParamGetStr", func() error {
		text, outErr := required[word]("out", out)
		_, value, err := readParam(handle)
		if err = cmp.Or(outErr, err); err == nil {
			*text = lastingString(value.Text)
		}
		return err
	})
}

//export tuttiParamGet
func tuttiParamGet(handle, out word, room C.int, lengthOut word) C.int {
	return run("ncclParamGet", func() error {
		_, outErr := required[byte]("out", out)
		length, lengthErr := required[C.int]("len", lengthOut)
		name, value, err := readParam(handle)
		if err = cmp.Or(outErr, lengthErr, err); err != nil {
			return err
		}
		if *length = 0; int(room) < len(value.Raw) {
			return fault.InvalidArgument.Errorf("maxLen %d is less than the %d bytes of %s", room, len(value.Raw), name)
		}
		*length = C.int(copy(sliceAt[byte](out, len(value.Raw)), value.Raw))
		return nil
	})
}

//export tuttiParamGetParameter
func tuttiParamGetParameter(key, textOut, lengthOut word) C.int {
	return run("ncclParamGetParameter", func() error {
		text, textErr := required[word]("value", textOut)
		length, lengthErr := required[C.int]("valueLen", lengthOut)
		if err := cmp.Or(textErr, lengthErr); err != nil {
			return err
		}
		*text, *length = 0, 0
		handle, err := bindParam(key)
		if err != nil {
			return err
		}
		_, value, err := readParam(handle)
		*text, *length = lastingString(value.Text), C.int(len(value.Text))
		return err
	})
}

var paramKeys = sync.OnceValue(func() word {
	table := lastingWords(len(config.Table))
	for i, setting := range config.Table {
		sliceAt[word](table, len(config.Table))[i] = lastingString(setting.Name)
	}
	return table
})

//export tuttiParamGetAllParameterKeys
func tuttiParamGetAllParameterKeys(tableOut, lengthOut word) C.int {
	return run("ncclParamGetAllParameterKeys", func() error {
		table, tableErr := required[word]("table", tableOut)
		length, err := required[C.int]("tableLen", lengthOut)
		if err = cmp.Or(tableErr, err); err == nil {
			*table, *length = paramKeys(), C.int(len(config.Table))
		}
		return err
	})
}

//export tuttiParamDumpAll
func tuttiParamDumpAll() {
	run("ncclParamDumpAll", func() error {
		settings, _ := config.Load(cEnvironment{})
		for _, setting := range config.Table {
			diag.Print(fmt.Sprintf("%s=%s  # %s", setting.Name, settings.Param(setting.Name).Text, setting.Help))
		}
		return nil
	})
}
