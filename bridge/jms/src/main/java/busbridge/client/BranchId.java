package busbridge.client;

import java.util.Arrays;

import javax.transaction.xa.XAException;
import javax.transaction.xa.Xid;

/** An XID, whose text is the bridge's name for it: FORMAT:GLOBAL:BRANCH. */
final class BranchId implements Xid {
    private final int format;
    private final byte[] global, branch;

    private BranchId(int format, byte[] global, byte[] branch) {
        this.format = format;
        this.global = global;
        this.branch = branch;
    }

    static BranchId of(Xid xid) throws XAException {
        if (xid == null
                || xid.getGlobalTransactionId().length > MAXGTRIDSIZE
                || xid.getBranchQualifier().length > MAXBQUALSIZE) {
            throw RequestSession.failure(XAException.XAER_INVAL, "the XID is null or too long");
        }
        return new BranchId(
                xid.getFormatId(),
                xid.getGlobalTransactionId().clone(),
                xid.getBranchQualifier().clone());
    }

    static BranchId parse(String text) {
        String[] parts = text.split(":", -1);
        return new BranchId(Integer.parseInt(parts[0]), fromHex(parts[1]), fromHex(parts[2]));
    }

    private static byte[] fromHex(String hex) {
        byte[] bytes = new byte[hex.length() / 2];
        for (int i = 0; i < bytes.length; i++) {
            bytes[i] = (byte) Integer.parseInt(hex, 2 * i, 2 * i + 2, 16);
        }
        return bytes;
    }

    @Override
    public String toString() {
        StringBuilder text = new StringBuilder().append(format);
        for (byte[] part : new byte[][] {global, branch}) {
            text.append(':');
            for (byte b : part) {
                text.append(Character.forDigit(b >> 4 & 15, 16));
                text.append(Character.forDigit(b & 15, 16));
            }
        }
        return text.toString();
    }

    @Override
    public int getFormatId() {
        return format;
    }

    @Override
    public byte[] getGlobalTransactionId() {
        return global.clone();
    }

    @Override
    public byte[] getBranchQualifier() {
        return branch.clone();
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Xid
                && ((Xid) other).getFormatId() == format
                && Arrays.equals(((Xid) other).getGlobalTransactionId(), global)
                && Arrays.equals(((Xid) other).getBranchQualifier(), branch);
    }

    @Override
    public int hashCode() {
        return 31 * Arrays.hashCode(global) + Arrays.hashCode(branch);
    }
}
