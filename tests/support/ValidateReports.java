import com.pixelmed.validate.DicomSRValidator;
import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Validates each file named on standard input, compiling PixelMed's rules only once. */
public class ValidateReports {
    public static void main(String[] arguments) throws Exception {
        DicomSRValidator validator = new DicomSRValidator();
        BufferedReader paths = new BufferedReader(new InputStreamReader(System.in));
        for (String path; (path = paths.readLine()) != null; ) {
            try {
                System.out.println(validator.validate(path));
            } catch (Exception error) {
                System.out.println("Error: " + error);
            }
            System.out.println("END OF FILE");
        }
    }
}
